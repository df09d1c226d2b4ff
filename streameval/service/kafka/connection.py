"""How to connect to a broker, and why that fails. aiokafka raises the same error whatever the cause."""

import asyncio
import ssl
from contextlib import suppress
from typing import Any

from aiokafka import errors
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from streameval.service.security import SecuritySettings
from streameval.service.settings import ServiceSettings, split_address

_PROBE_SECONDS = 4
_FAILURES = (OSError, errors.KafkaError)
_WRONG_NAME, _OUT_OF_DATE = (62, 64), (9, 10)  # OpenSSL's X509_V_ERR codes.

Address = tuple[str, int]


def credentials(security: SecuritySettings) -> dict[str, Any]:
    """As every aiokafka client takes them."""
    context = security.tls_context()
    protocol = "SSL" if context else "PLAINTEXT"
    if security.sasl is None:
        return {"security_protocol": protocol, "ssl_context": context}
    return {
        "security_protocol": f"SASL_{protocol}",
        "ssl_context": context,
        "sasl_mechanism": security.sasl,
        "sasl_plain_username": security.username,
        "sasl_plain_password": security.require("password"),
    }


async def diagnose(settings: ServiceSettings) -> str | None:
    """What keeps a client from the cluster, with the remedy. None if every broker lets it in."""
    addresses = [split_address(address, "brokers") for address in settings.brokers.split(",")]
    outcomes = await asyncio.gather(*(_visit(address, settings.security) for address in addresses))
    advertised = next((outcome for outcome in outcomes if isinstance(outcome, list)), None)
    if advertised is None:
        silence = f"cannot reach Kafka at {settings.brokers}; start it, or name another with --brokers"
        return next((outcome for outcome in outcomes if isinstance(outcome, str)), silence)
    outcomes = await asyncio.gather(*(_visit(address, settings.security) for address in advertised))
    for (host, port), outcome in zip(advertised, outcomes, strict=True):
        if not isinstance(outcome, list):
            return outcome or (
                f"Kafka at {settings.brokers} sends its clients on to {host}:{port}, which does not answer; "
                "correct the broker's advertised.listeners, or the route to it"
            )
    return None


async def _visit(address: Address, security: SecuritySettings) -> list[Address] | str | None:
    """The brokers that it advertises, or why it refuses us, or None if nothing like Kafka answers."""
    connection, problem = None, None
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            connection = await create_conn(*address, **credentials(security))
            metadata = await connection.send(MetadataRequest([]))
        return [(host, port) for _, host, port, *_ in metadata.brokers]
    except ssl.SSLCertVerificationError as error:
        problem = _distrust(error, address[0])
    except errors.SaslAuthenticationFailed:
        problem = (
            f"refused the {security.sasl} login; "
            f"check security.username, and the password in {security.source('password')}"
        )
    except errors.UnsupportedSaslMechanismError:
        problem = f"does not offer {security.sasl}; set security.sasl to a mechanism that it has"
    except errors.IllegalSaslStateError:
        problem = "takes no SASL login on this port; remove security.sasl, or name its SASL listener"
    except _FAILURES as error:
        if connection is None:
            problem = await _mismatch(address, security, error)
        elif security.sasl is None and not isinstance(error, TimeoutError):
            problem = "hangs up on a client that has not logged in; set security.sasl and security.username"
    finally:
        if connection is not None:
            connection.close()
    return problem and f"Kafka at {address[0]}:{address[1]} {problem}"


def _distrust(error: ssl.SSLCertVerificationError, host: str) -> str:
    if error.verify_code in _WRONG_NAME:
        return f"has a certificate that is not for {host!r}; use a name that the certificate holds"
    if error.verify_code in _OUT_OF_DATE:
        return f"has a certificate that is out of date ({error.verify_message}); renew it, or set the clock"
    return (
        f"has a certificate that no known authority vouches for ({error.verify_message}); "
        "name the cluster's CA in security.ca_file"
    )


async def _mismatch(address: Address, security: SecuritySettings, error: Exception) -> str | None:
    """Why a broker hung up before its first answer. These probes send no credentials."""
    if isinstance(error, ConnectionRefusedError):
        return None
    if not security.uses_tls():
        expects = "expects TLS; set security.tls = true, or security.ca_file for a private authority"
        return expects if await _speaks_tls(address) else None
    if await _speaks_plain_text(address):
        return "does not speak TLS on this port; name its TLS listener, or set security.tls = false"
    if isinstance(error, TimeoutError) or not await _speaks_tls(address):
        return None
    if security.cert_file is None:
        return "hangs up on a client without a certificate; set security.cert_file and security.key_file"
    return "refused our certificate; security.cert_file needs a current one from an authority that it trusts"


async def _speaks_plain_text(address: Address) -> bool:
    with suppress(*_FAILURES):
        async with asyncio.timeout(_PROBE_SECONDS):
            (await create_conn(*address)).close()
        return True
    return False


async def _speaks_tls(address: Address) -> bool:
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            # This context trusts nobody, so the handshake ends as soon as a certificate is shown.
            await asyncio.open_connection(*address, ssl=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    except OSError as error:
        return isinstance(error, ssl.SSLCertVerificationError)
    return True
