"""The names of a result folder's files."""

FIXED_MODEL = "fixed.onnx"
CPP_FOLDER = "cpp"
PROGRAM = f"{CPP_FOLDER}/build/run_model"
AIDGE_LOG = "aidge.log"
BUILD_LOG = "build.log"
