//! Shapes from a CSV trace.

use serde_json::json;

use crate::{COMMAND, Project};

fn campaign(shapes: &str) -> String {
    format!("{COMMAND}constraints = ['M * N > 0']\nshapes = {shapes}")
}

fn shapes_of(trace: impl AsRef<[u8]>, shapes: &str) -> (serde_json::Value, Vec<String>) {
    let project = Project::new();
    project.write("trace.csv", trace);
    let loaded = project.load(campaign(shapes));
    (loaded.spec.tasks.iter().map(|task| json!([task.name, task.weight()])).collect(), loaded.warnings)
}

#[test]
fn a_spreadsheets_file_reads_as_a_clean_one() {
    let wanted = (json!([["script[M=1,N=1024]", 2000.0], ["script[M=1000,N=64]", 3.0]]), Vec::new());
    for trace in [
        "M,N,count\n1,1024,2000\n1000,64,3\n",
        "\u{feff}m;n;Calls;;\r\n\r\n1;1 024;2000;;\r\n;;;;\r\n1e3;64,0;3;;",
        "Shapes of a model\nExported,2026\n\nN\tM\tWEIGHT\n1024.0\t1\t2,000\n64\t1.00E+03\t3\nTotal\t\t2003\n",
        "sep=;\nM;N;count\n1;1.024;2.000,00\n1.000;64;3\n;;2003\n",
        "\"M\", \"N\", \"count\"\r 1 , \"1024\",1999\r7,7,0\r\"1,000\",64,3\rM,N,count\r1,1024,1\r",
        ",M,N,count\n0,1,1024,2000\n1,1000,64,3\nTotal:,1001,1088,2003\n",
        &format!("M,N\n{}{}", "1,1024\n".repeat(2000), "1000,64\n".repeat(3)),
    ] {
        assert_eq!(shapes_of(trace, "'trace.csv'"), wanted, "{trace:.80}");
        let utf16 = format!("\u{feff}{}", trace.trim_start_matches('\u{feff}'));
        let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(shapes_of(utf16, "'trace.csv'"), wanted, "{trace:.80}");
    }
}

#[test]
fn text_and_booleans_are_sizes_too() {
    let (shapes, _) = shapes_of("op,M,N,T\nsum,1,2,TRUE\naverage,1,2,false\n", "'trace.csv'");
    assert_eq!(shapes, json!([["script[M=1,N=2,T=true,op=sum]", 1.0], ["script[M=1,N=2,T=false,op=average]", 1.0]]));
    let (_, warnings) = shapes_of("BLOCK_TYPE,M,N\nhalf,1,2\nHALF,1,2\n", "'trace.csv'");
    assert!(warnings.iter().any(|warning| warning.contains("both `half` and `HALF`")), "{warnings:?}");
}

#[test]
fn a_column_that_nothing_uses_is_warned_of_and_can_be_left_out() {
    let trace = "stamp,M,N,Hits\n0.5,1,2,10\n0.7,1,2,20\n";
    let (shapes, warnings) = shapes_of(trace, "'trace.csv'");
    assert_eq!(shapes.as_array().unwrap().len(), 2);
    assert!(warnings[0].contains("never mentions `Hits`, `stamp`"), "{warnings:?}");
    let chosen = shapes_of(trace, "{ file = 'trace.csv', columns = ['M', 'N'], weight = 'hits' }");
    assert_eq!(chosen, (json!([["script[M=1,N=2]", 30.0]]), Vec::new()));
}

#[test]
fn a_bad_cell_is_named_by_line_and_column() {
    let many: String = (0..20_001).map(|at| format!("1,1,{at}\n")).collect();
    for (trace, wanted) in [
        ("M,N\r\n1,2\r\n\r\n\r\n3,4k\r\n", "trace.csv, line 5, column 2: `4k` under `N` is not a number"),
        ("M,N\n#N/A,2\n3,4\n", "line 2, column 1: `#N/A` under `M` is not a number"),
        ("M,N\n1,2\n3\n", "line 3, column 2: the cell under `N` is empty"),
        ("M,N\n1,1,024\n", "line 2, column 3: `024` is under no heading"),
        ("M;N\n1;1.024\n", "line 2, column 2: `1.024` under `N` can be read in two ways"),
        ("M,N,count\n1,2,-3\n", "line 2, column 3: `-3` under `count` cannot be a weight"),
        ("M,N,count\n1,2,3\n,,4\n", "line 3, column 1: the cell under `M` is empty"),
        ("M,N\n1,1e30\n", "too large for a size"),
        ("M,N,count,weight\n1,2,3,4\n", "both `count` and `weight`"),
        ("M,N,Time (s)\n1,2,3\n", "line 1, column 3: `Time (s)` cannot be the name of a size"),
        ("M,N,M\n1,2,3\n", "also called `M`"),
        ("1,2\n3,4\n", "there is no header"),
        ("M,N\n", "no shape"),
        ("M,N\n1,2\n0,2\n", "the shape M=0,N=2, on line 3 of trace.csv"),
        (&format!("M,N,step\n{many}"), "limit of 20000, with 20001 values of `step`"),
    ] {
        let project = Project::new();
        project.write("trace.csv", trace);
        let refusal = project.refusal(&campaign("'trace.csv'"));
        assert!(refusal.contains(wanted), "{refusal}");
    }
}
