"""A simulated machine with a stand-in kubelet and the device plugin."""

import pytest
from harness import BUILD
from stand_in import Kubelet

PLUGIN = BUILD / "bin/cotenant-device-plugin"
needs_plugin = pytest.mark.skipif(not PLUGIN.exists(), reason="built without the device plugin")


class Node:
    def __init__(self, machine):
        self.machine = machine
        self.kubelet = Kubelet(machine.folder / "plugins")
        self.kubelet.start()
        self.uuids = [gpu["uuid"] for gpu in machine.status()["gpus"]]

    def spawn(self, *options, **how):
        """Later options win over these."""
        usual = [f"--plugin-dir={self.kubelet.folder}", f"--cdi-dir={self.machine.folder}/cdi"]
        usual += [f"--host-runtime-dir={self.machine.runtime_dir}", "--memory-unit=64M"]
        return self.machine.spawn(PLUGIN, *usual, "--daemon-grace=forever", *options, **how)

    def start(self, *options, **how):
        self.plugin = self.spawn(*options, **how)
        self.kubelet.await_resources(2 + ("--nvshare" in options))
        return self
