"""OpenVINO in bfloat16, on the ONNX file that nnspec exports."""

from functools import partial
from importlib.util import find_spec

from benchmarks.job import Job
from benchmarks.turns import Call


def inference(job: Job, batch: int) -> Call:
    if find_spec("openvino_telemetry"):
        raise RuntimeError("uninstall openvino-telemetry first: it reports each import of OpenVINO")
    import openvino

    core, inputs = openvino.Core(), job.samples(batch)[0]
    model = core.read_model(job.onnx_file)
    model.reshape({name: values.shape for name, values in inputs.items()})  # so that it too can plan for one size
    settings = {"INFERENCE_PRECISION_HINT": "bf16", "INFERENCE_NUM_THREADS": job.threads, "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return partial(request.infer, inputs, share_inputs=True, share_outputs=True)
