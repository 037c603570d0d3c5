"""A real Ray cluster and a real Slurm, both on loopback."""

import contextlib
import getpass
import os
import secrets
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil

from helpers import SUPPORT, wait_until

RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Otherwise it listens on the machine's own address.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def ray_cluster(patch):
    """Two nodes of one core each. Yields the cluster and the node that is not its head."""
    for name, value in (RAY | {"PYTHONPATH": os.pathsep.join([str(SUPPORT), *_path()])}).items():
        patch.setenv(name, value)
    from ray.cluster_utils import Cluster

    sizes = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 2**27}
    cluster = Cluster()
    try:
        cluster.add_node(**sizes, include_dashboard=False)
        yield cluster, cluster.add_node(**sizes)
    finally:
        cluster.shutdown()


def _path():
    return filter(None, [os.environ.get("PYTHONPATH")])


@contextlib.contextmanager
def slurm(patch):
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, contextlib.ExitStack() as stack:
        folder, user = Path(scratch), getpass.getuser()
        folder.chmod(0o755)
        (folder / "key").write_bytes(secrets.token_bytes(128))
        (folder / "key").chmod(0o400)
        settings = f"""
            ClusterName=tests
            SlurmctldHost={socket.gethostname().split(".")[0]}(127.0.0.1)
            SlurmctldPort={free_port()}
            SlurmdPort={free_port()}
            CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
            SlurmUser={user}
            SlurmdUser={user}
            AuthInfo=socket={folder}/munge,cred_expire=5
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/controller.pid
            SlurmdPidFile={folder}/node.pid
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SlurmdParameters=config_overrides
            SchedulerParameters=sched_interval=1,batch_sched_delay=0
            KillWait=2
            PreemptType=preempt/partition_prio
            PreemptMode=REQUEUE
            NodeName=one NodeHostname={socket.gethostname().split(".")[0]} NodeAddr=127.0.0.1 CPUs=2
            PartitionName=usual Nodes=one Default=YES PriorityTier=1
            PartitionName=urgent Nodes=one PriorityTier=2
        """
        (folder / "slurm.conf").write_text(settings.replace("            ", ""))
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        files = {"key-file": "key", "socket": "munge", "pid-file": "pid", "seed-file": "seed"}
        munge = ["munged", "-F", *(f"--{option}={folder}/{name}" for option, name in files.items())]
        for daemon in (munge, ["slurmctld", "-D"], ["slurmd", "-D", "-N", "one"]):
            process = stack.enter_context(subprocess.Popen(daemon))
            stack.callback(process.terminate)
            wait_until((folder / "munge").exists)
        wait_until(lambda: subprocess.getoutput("sinfo -h -o %t") == "idle")
        stack.callback(subprocess.run, ["scancel", "--user", user])
        yield


def open_files(process):
    try:
        return process.open_files()
    except psutil.Error:
        return []
