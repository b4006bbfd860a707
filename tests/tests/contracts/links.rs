//! The contract of `Link` and `Uplink`.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;

use lapin::options::BasicPublishOptions;
use lapin::{BasicProperties, Connection, ConnectionProperties};
use serde_json::json;
use tokio::runtime::Runtime;
use tunefleet::journal::StateFolder;
use tunefleet::link::{AmqpConnector, AmqpUplink, Broker, Connector, Delivery, Link, LinkEvent, LocalBroker};
use tunefleet_common::ids::{DeviceClass, MeasurerId, RoundId};
use tunefleet_common::round::Lane;
use tunefleet_common::spec::BackendKind;
use tunefleet_common::wire::{Assignment, FromMeasurer, News};
use tunefleet_measurer::Stop;
use tunefleet_measurer::worker::Uplink;
use tunefleet_tests::servers::{RabbitMq, TestFleet};
use tunefleet_tests::{Folder, WAIT_TIMEOUT};

fn lane(class: &str) -> Lane {
    Lane { backend: BackendKind::Replay, device: DeviceClass::new(class) }
}

fn assignment(serial: u64, lane: &Lane) -> Assignment {
    let folder = Folder::default();
    let text = "[[task]]\nname = 't'\nbackend = 'command'\ncommand = ['true']\nparameters.X = [1]";
    let spec = tunefleet_common::campaign::load(&folder.write("c.toml", text)).unwrap().spec;
    let round = json!({
        "id": RoundId::new(1, serial), "campaign": "c", "task": spec.tasks[0].id, "lane": lane, "purpose": "trials",
        "job": spec.tasks[0].job, "sizes": {}, "candidates": [], "best_ms": 0.1 + 0.2,
    });
    serde_json::from_value(json!({"round": round})).unwrap()
}

fn connect(connector: &dyn Connector) -> (Box<dyn Link>, Receiver<LinkEvent>) {
    let (sender, events) = mpsc::channel();
    (connector.connect(Arc::new(move |event| drop(sender.send(event)))), events)
}

/// Delivery is at least once, so earlier serials may come again.
fn receive(events: &Receiver<LinkEvent>, serial: u64) -> Delivery {
    loop {
        if let LinkEvent::Message(message, delivery) = events.recv_timeout(WAIT_TIMEOUT).unwrap() {
            assert!(message.serial <= serial, "message {} overtook {serial}", message.serial);
            if message.serial == serial {
                return delivery;
            }
        }
    }
}

fn link_contract(connector: &dyn Connector, uplink: &dyn Uplink) {
    let measurer = MeasurerId(Default::default());
    let send = |serial| uplink.send(FromMeasurer { measurer, serial, news: News::Goodbye });
    (1..=3).for_each(send);
    assert!(uplink.flush(WAIT_TIMEOUT));

    // Messages wait for a scheduler, and those that it does not acknowledge go to the next.
    let (mut link, events) = connect(connector);
    let deliveries = [1, 2, 3].map(|serial| receive(&events, serial));
    link.acknowledge(deliveries[0]);
    drop(link);
    let (mut link, events) = connect(connector);
    receive(&events, 2);
    receive(&events, 3);
    send(4);
    receive(&events, 4);

    // A lane keeps its order, and its rounds to itself.
    let (plain, odd, stop) = (lane("a"), lane(&"é #*/".repeat(60)), Stop::default());
    let rounds = [assignment(1, &odd), assignment(2, &plain), assignment(3, &plain)];
    rounds.iter().for_each(|round| link.publish(round.clone()));
    for index in [1, 2, 0] {
        assert_eq!(uplink.next_round(&[rounds[index].round.lane.clone()], &stop).as_ref(), Some(&rounds[index]));
    }

    // Measurers that serve several lanes share them, and strand no round.
    let (lanes, taken) = ([plain, odd], Mutex::new(Vec::new()));
    (0..12).for_each(|serial| link.publish(assignment(serial, &lanes[serial as usize % 2])));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while let Some(assignment) = uplink.next_round(&lanes, &stop) {
                    let mut taken = taken.lock().unwrap();
                    taken.push(assignment.round.id);
                    if taken.len() == 12 {
                        stop.request();
                    }
                }
            });
        }
    });
    let mut taken = taken.into_inner().unwrap();
    taken.sort();
    assert_eq!(taken, (0..12).map(|serial| RoundId::new(1, serial)).collect::<Vec<_>>());
}

#[test]
fn the_local_link_keeps_the_contract() {
    let broker = LocalBroker::default();
    link_contract(&broker, &broker);
}

#[test]
fn rabbitmq_keeps_the_contract() {
    let (runtime, folder) = (Runtime::new().unwrap(), Folder::default());
    for queue_type in ["classic", "quorum"] {
        let url = format!("{}/?queue_type={queue_type}", RabbitMq::shared().url());
        let broker = Broker::new(&url, queue_type.parse().unwrap(), runtime.handle().clone()).unwrap();
        let connector = AmqpConnector { broker: broker.clone(), files: Arc::new(StateFolder::new(folder.path())) };
        link_contract(&connector, &AmqpUplink::new(broker));
    }
}

#[test]
fn malformed_and_newer_messages_on_rabbitmq_are_set_aside() {
    let (runtime, fleet) = (Runtime::new().unwrap(), TestFleet::default());
    let (scheduler, measurer) = (fleet.scheduler(), fleet.measurer(""));
    fleet.folder.write_recording("r.json", 8, |x, y| Some(f64::from(1 + x + y)));
    let run = |trials: u32| {
        let task = "[[task]]\nname = 't'\nbackend = 'replay'\nrecording = 'r.json'";
        fleet.folder.write("c.toml", format!("budget.trials = {trials}\n{task}"));
        assert_eq!(fleet.run(&scheduler, "submit c.toml --wait --json").json()["trials"], trials);
    };
    run(2);
    let channel = runtime.block_on(async {
        let connection = Connection::connect(&fleet.broker.url(), ConnectionProperties::default()).await.unwrap();
        connection.create_channel().await.unwrap()
    });
    for (queue, reader) in [("reports", &scheduler.process), ("rounds.replay.any", &measurer)] {
        for (body, complaint) in [(&b"\xff{"[..], "it is malformed"), (br#"{"version":99}"#, "it has version 99")] {
            let queue = format!("{}.{queue}", fleet.namespace).into();
            let sent = channel.basic_publish(
                "".into(),
                queue,
                BasicPublishOptions::default(),
                body,
                BasicProperties::default(),
            );
            runtime.block_on(sent).unwrap();
            reader.wait_for_log(complaint);
        }
    }
    run(6);
    assert!(scheduler.metrics().contains("tunefleet_messages_set_aside_total 2"));
}
