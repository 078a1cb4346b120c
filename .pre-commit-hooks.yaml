- id: doctor-lint
  name: doctor lint
  description: Says what Eclipse Aidge's C++ exporter would get wrong in an ONNX model.
  entry: doctor lint
  language: python
  files: (?i)\.onnx$
  require_serial: true  # doctor runs its own jobs, and pays for its imports once
