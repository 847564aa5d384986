import os

from auditor.cli import main

main(is_torchrun="TORCHELASTIC_RUN_ID" in os.environ)
