"""`streameval serve`"""

from streameval.cli import options
lazy from streameval.cli.progress import announce_compiling
lazy from streameval.service import serve as service


def serve(
    brokers: options.Brokers = None,
    listen: options.Listen = None,
    state: options.State = None,
    role: options.Roles = None,
    config: options.Config = None,
    name: options.Name = None,
    overrides: options.Overrides = None,
) -> None:
    """Evaluate the events on Kafka as they arrive, and export the figures to Prometheus."""
    settings = options.load(config, overrides, name=name, brokers=brokers, listen=listen, state=state)

    announce_compiling()
    service.serve(settings.for_stream(), role or list(options.RoleName))
