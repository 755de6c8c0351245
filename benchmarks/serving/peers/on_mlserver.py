"""MLServer, scoring in its main process, with metrics, gzip and the access log off.

Arguments: the port, the largest batch (0 for no adaptive batching), and the wait in ms.
"""

import sys

import uvloop
from mlserver import MLModel, MLServer, ModelSettings, Settings  # type: ignore[import-not-found]
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput  # type: ignore[import-not-found]

from benchmarks.servers.processes import LOOPBACK, free_port
from benchmarks.serving.peers.scorer import Scorer, read_query


class Medications(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        self._scorer = Scorer()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        answers = self._scorer.answer([read_query(text) for text in payload.inputs[0].data.root])
        data = [answer.decode() for answer in answers]
        output = ResponseOutput(name="answer", shape=[len(data)], datatype="BYTES", data=data)
        return InferenceResponse(model_name=self.name, outputs=[output])


async def main(port: str, batch: str, wait: str) -> None:
    settings = Settings(
        host=LOOPBACK, http_port=int(port), grpc_port=free_port(),
        debug=False, parallel_workers=0, metrics_endpoint=None, gzip_enabled=False,
    )  # fmt: skip
    model = ModelSettings(
        name="medications",
        implementation=Medications,
        max_batch_size=int(batch),
        max_batch_time=int(wait) / 1000,
    )
    await MLServer(settings).start([model])


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
