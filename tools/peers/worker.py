"""Serve calls to the functions of the script `sys.argv[1]`, until stdin is closed."""

import os
import pickle
import runpy
import sys
import traceback


def serve_calls(script: str) -> None:
    requests, responses = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # output from a library must not corrupt the responses
    functions = runpy.run_path(script)
    responses.write(b"ready\n")
    responses.flush()
    while requests.peek(1):
        name, arguments = pickle.load(requests)
        try:
            response = pickle.dumps((functions[name](*arguments), ""))
        except Exception:
            response = pickle.dumps((None, traceback.format_exc()))
        responses.write(response)
        responses.flush()


if __name__ == "__main__":
    serve_calls(sys.argv[1])
