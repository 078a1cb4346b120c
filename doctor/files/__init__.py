"""Model files and the result folder. Importing this imports onnx."""

from doctor.files.loading import LoadedModel, load_model
from doctor.files.result_folder import ResultFolder
from doctor.files.saving import save_model
from doctor.files.tensors import data_files

__all__ = ["LoadedModel", "ResultFolder", "data_files", "load_model", "save_model"]
