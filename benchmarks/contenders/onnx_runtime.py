"""ONNX Runtime, on the file that nnspec exports."""

from functools import partial

import onnxruntime

from benchmarks.job import Job
from benchmarks.turns import Call


def inference(job: Job, batch: int) -> Call:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.add_free_dimension_override_by_name("batch", batch)  # so that it too can plan for one size
    session = onnxruntime.InferenceSession(job.onnx_file, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None, job.samples(batch)[0])
