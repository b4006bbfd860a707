"""A root folder with glibc 2.17, Python 3.10, GCC and a shell, all from conda-forge. It has no Rust and no checkout."""

from support import ROOT, run

PACKAGES = ROOT / ".tools/old-linux"
# The mounts are in a namespace of their own, so they end with the command.
ENTER = """
root=$0 packages=$1 script=$2
for folder in /dev /proc /sys "$packages"; do mkdir -p "$root$folder" && mount --rbind "$folder" "$root$folder"; done
exec chroot "$root" "$packages/bin/env" -i -C /home HOME=/home PATH="$packages/bin" /bin/sh -ec "$script"
"""


class OldLinux:
    def __init__(self, root):
        assert PACKAGES.is_dir(), f"{PACKAGES} is missing; run scripts/install-test-tools.sh --slow"
        self.root, self.home, self.packages = root, root / "home", PACKAGES.resolve()
        for folder in ("bin", "home", "tmp", "usr"):
            (root / folder).mkdir()
        links = {"bin/sh": "bin/bash", "lib64": "x86_64-conda-linux-gnu/sysroot/lib64", "usr/lib64": "lib"}
        for link, target in links.items():
            (root / link).symlink_to(self.packages / target)

    def __call__(self, script, **options):
        """Runs a shell script there, in the home folder."""
        shell = ["sh", "-ec", ENTER, self.root, self.packages, script]
        return run("unshare", "--map-root-user", "--mount", *shell, **options)
