"""Model files and the result folder. Importing this imports onnx."""

from doctor.files.loading import LoadedModel, load_model
from doctor.files.reports import REPORT_FILES, read_report, write_report
from doctor.files.result_folder import ResultFolder
from doctor.files.saving import save_model
from doctor.files.tensors import data_files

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
