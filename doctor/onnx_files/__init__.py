"""Model files and the result folder. Importing this imports onnx."""

from doctor.onnx_files.loading import LoadedModel, load_model
from doctor.onnx_files.saving import save_model
from doctor.onnx_files.tensors import data_files
from doctor.results.folder import ResultFolder
from doctor.results.reports import REPORT_FILES, read_report, write_report

__all__ = [
    "REPORT_FILES",
    "LoadedModel",
    "ResultFolder",
    "data_files",
    "load_model",
    "read_report",
    "save_model",
    "write_report",
]
