"""A private CA with a server and a client certificate, made by openssl."""

import subprocess


def certificates(folder, host="", plain_ca=False):
    """Writes ca, server and client, each as .pem and .key. The server is `host`, or 127.0.0.1."""
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    known_as = f"DNS:{host}" if host else "IP:127.0.0.1"
    for name, options in {
        "ca": [] if plain_ca else ["-addext", "keyUsage=critical,keyCertSign"],
        "server": [*signed, "-addext", f"subjectAltName={known_as}"],
        "client": signed,
    }.items():
        command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN=test-{name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
