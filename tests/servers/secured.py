"""One broker with a listener for each way of logging in, and an authorizer that denies by default."""

import subprocess

from aiokafka.protocol.admin import CreateAclsRequest, DeleteAclsRequest

from tests.servers.kafka import JarBroker
from tests.servers.processes import program

PASSWORD = "marker-9f3c-of-a-secret"
SCRAM_USERS = ("scram256", "scram512", "ingest", "evaluate", "export", "replay", "forget", "topics", "needy")

_RESOURCES = {"Topic": 2, "Group": 3, "TransactionalId": 5}
_OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Describe": 8}
_LITERAL = _ALLOW = 3


class SecuredBroker(JarBroker):
    """Whoever has not logged in may do anything: the test, on PLAINTEXT, and the clients of TLS."""

    def __init__(self, directory):
        self.files = directory
        self._certify("ca")
        self._certify("other-ca")
        self._certify("broker", "ca", "subjectAltName=IP:127.0.0.1")
        self._certify("client", "ca", password=PASSWORD)
        self._certify("stranger", "other-ca")
        (directory / "password").write_text(PASSWORD + "\n")
        (directory / "wrong").write_text(PASSWORD + "-wrong")
        keystore = directory / "keystore.pem"
        keystore.write_text((directory / "broker.key").read_text() + (directory / "broker.pem").read_text())
        plain = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_plain="{PASSWORD}";'
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            # Defaults of a cluster that we must not fall for.
            "auto.create.topics.enable": "true",
            "log.retention.bytes": "1000000",
            "message.max.bytes": "100000",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": directory / "ca.pem",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl.plain.sasl.jaas.config": plain,
            "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.bare.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.bare.plain.sasl.jaas.config": plain,
        }
        users = [f"--add-scram={mechanism(user)}=[name={user},password={PASSWORD}]" for user in SCRAM_USERS]
        listeners = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL", "BARE": "SASL_PLAINTEXT"}
        super().__init__(directory, listeners=listeners, properties=properties, format_options=users)

    def _certify(self, name, authority=None, *extensions, password=None):
        command = [program("openssl"), "req", "-x509", "-days", "2", "-subj", f"/CN={name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        command += ["-passout", f"pass:{password}"] if password else ["-nodes"]
        if authority:
            command += ["-CA", f"{authority}.pem", "-CAkey", f"{authority}.key"]
            command += [f"-addext={each}" for each in ("basicConstraints=CA:FALSE", *extensions)]
        subprocess.run(command, cwd=self.files, check=True, capture_output=True)


def mechanism(user):
    return {"plain": "PLAIN", "scram256": "SCRAM-SHA-256"}.get(user, "SCRAM-SHA-512")


def change_acls(evaluation, user, acls, allow=True):
    """Grants or revokes. Each of `acls` is an operation, a resource type and a name."""

    async def change(admin):
        for operation, resource, name in acls:
            request = (CreateAclsRequest if allow else DeleteAclsRequest)(
                _RESOURCES[resource], name, _LITERAL, f"User:{user}", "*", _OPERATIONS[operation], _ALLOW
            )
            await admin._send_request(request)

    evaluation.admin(change)
