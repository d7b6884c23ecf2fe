"""A new Jupyter kernel for each notebook, forked from a process that has imported the libraries once."""

import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile

from jupyter_client import BlockingKernelClient, write_connection_file

from tests.support.kernel import Kernel

PRELOADED = (
    "torch._dynamo bitsandbytes datasets peft ipykernel.kernelapp ipykernel.debugger matplotlib.pyplot "
    "transformers.trainer_seq2seq trl.trainer.sft_trainer trl.trainer.dpo_trainer trl.trainer.kto_trainer "
    "trl.trainer.grpo_trainer trl.trainer.rloo_trainer trl.trainer.reward_trainer "
    "sklearn.svm sklearn.pipeline sklearn.feature_extraction.text nltk.translate"
)


class KernelParent:
    """with KernelParent(environment) as parent, parent.kernel(folder) as kernel: kernel.run_all(path)"""

    def __init__(self, environment):
        # matplotlib is imported before a kernel can choose its backend.
        self.environment = (
            os.environ | environment | {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
        )

    def __enter__(self):
        self.process = subprocess.Popen(
            [sys.executable, "-Xfrozen_modules=off", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment | {"PYTHONPATH": __file__.rpartition("tests")[0]},
            text=True,
        )
        return self

    def __exit__(self, *error):
        self.process.communicate()

    def ask(self, *request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self.process.stdout.readline()

    def kernel(self, folder):
        return ForkedKernel(folder, self)


class ForkedKernel(Kernel):
    def __init__(self, folder, parent):
        super().__init__(folder)
        self.parent = parent

    def __enter__(self):
        self.sockets = tempfile.TemporaryDirectory()
        file, _ = write_connection_file(
            f"{self.sockets.name}/kernel.json",
            ip=f"{self.sockets.name}/socket",
            transport="ipc",
            key=b"tests",
        )
        self.pid = int(self.parent.ask("start", str(self.folder), file))
        self.client = BlockingKernelClient(connection_file=file)
        self.client.load_connection_file()
        self.client.start_channels(hb=False)
        self.client.wait_for_ready(timeout=120)
        return self

    def __exit__(self, *error):
        self.client.stop_channels()
        self.parent.ask("end", self.pid)
        self.sockets.cleanup()


def become_kernel(folder, connection_file):
    from ipykernel.kernelapp import IPKernelApp

    try:
        os.chdir(folder)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        IPKernelApp.launch_instance(["-f", connection_file, "--HistoryManager.enabled=False", "--quiet"])
    finally:
        os._exit(0)


def serve():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    for name in PRELOADED.split():
        importlib.import_module(name)
    gc.freeze()  # Notebooks collect garbage often, and need not walk the libraries each time.
    for line in sys.stdin:
        action, *details = json.loads(line)
        if action == "end":
            os.kill(pid := details[0], signal.SIGKILL)
            os.waitpid(pid, 0)
        elif not (pid := os.fork()):
            become_kernel(*details)
        print(pid, file=replies, flush=True)


if __name__ == "__main__":
    serve()
