"""Has SandboxFusion's client send the request on standard input to the given endpoint, and prints the answer."""

import json
import sys

from sandbox_fusion import RunCodeRequest, run_code

print(run_code(RunCodeRequest(**json.load(sys.stdin)), endpoint=sys.argv[1], max_attempts=1).json())
