"""Keystone as a WSGI application, on a new SQLite database in the current folder."""

import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import accounts

CONFIG = Path("keystone.conf").absolute()


def manage(*arguments: str) -> None:
    program = f"{os.environ['OPENSTACK_ROOT']}/usr/bin/keystone-manage"
    subprocess.run(["/usr/bin/python3", program, f"--config-file={CONFIG}", *arguments], check=True)


CONFIG.write_text(f"""
[database]
connection = sqlite:///{Path.cwd()}/keystone.db
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = {Path.cwd()}/keys
[fernet_receipts]
key_repository = {Path.cwd()}/keys
""")
sqlite3.connect("keystone.db").execute("PRAGMA journal_mode=WAL").close()
manage("db_sync")
manage("fernet_setup", f"--keystone-user={os.getuid()}", f"--keystone-group={os.getgid()}")
manage(
    "bootstrap",
    f"--bootstrap-password={accounts.PASSWORD}",
    f"--bootstrap-region-id={accounts.REGION}",
    f"--bootstrap-public-url={accounts.KEYSTONE_URL}",
    f"--bootstrap-internal-url={accounts.KEYSTONE_URL}",
)

sys.argv = ["keystone", f"--config-file={CONFIG}"]
from keystone.server import wsgi  # Keystone reads the arguments above.

application = wsgi.initialize_public_application()
