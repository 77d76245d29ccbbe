"""The server and worker processes that `train` and `compare` start.

Each process exits by itself if its parent is killed. The modules that start them import
nothing slow, so that the processes start while the parent is still importing gRPC and ONNX Runtime.
"""
