"""Nova's API, conductor, scheduler and compute service as one WSGI application.

Nova's own functional tests supply the databases, the message bus, and stubs for Neutron, Glance and Cinder.
"""

import nova.monkey_patch  # noqa: F401  It must come before every other import.

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

import eventlet
import fixtures
from nova import context, objects
from nova.compute import power_state
from nova.network import model
from nova.tests import fixtures as nova_fixtures
from nova.tests.functional import integrated_helpers
from nova.virt import fake
from oslo_config import cfg

import accounts

HOST_NUMBERS = itertools.count(10)


class Hypervisor(fake.MediumFakeDriver):
    """Runs no guests. The metadata "reboot" says whether a server's reboot "hangs" or "fails"."""

    vcpus = 100
    memory_mb = 100_000

    def spawn(self, ctx: context.RequestContext, instance: objects.Instance, *args: object, **kwargs: object) -> None:
        super().spawn(ctx, instance, *args, **kwargs)
        subnet = model.Subnet(cidr="192.0.2.0/24", ips=[model.FixedIP(address=f"192.0.2.{next(HOST_NUMBERS)}")])
        network = model.Network(label="private", subnets=[subnet])
        port = model.VIF(id=instance.uuid, address="02:00:00:00:00:01", network=network)
        instance.info_cache.network_info = model.NetworkInfo([port])
        instance.info_cache.save()

    def reboot(self, ctx: context.RequestContext, instance: objects.Instance, *args: object, **kwargs: object) -> None:
        match instance.metadata.get("reboot"):
            case "hangs":
                # Nova deletes a server only once its reboot has ended, so this one ends then.
                while objects.Instance.get_by_uuid(ctx, instance.uuid).task_state != "deleting":
                    eventlet.sleep(1)
            case "fails":
                self.instances[instance.uuid].state = power_state.CRASHED
                raise RuntimeError("the guest does not start")
        super().reboot(ctx, instance, *args, **kwargs)


def cached_addresses(
    _api: object, _ctx: context.RequestContext, instance: objects.Instance, **_options: object
) -> model.NetworkInfo:
    return instance.get_network_info()


class Nova(integrated_helpers._IntegratedTestBase):
    STUB_KEYSTONE = False

    def useFixture(self, fixture: fixtures.Fixture) -> fixtures.Fixture:
        # This one would end a reboot before its request is answered.
        if isinstance(fixture, nova_fixtures.CastAsCallFixture):
            return fixture
        return super().useFixture(fixture)

    def _setup_services(self) -> None:
        settings = Path("nova.conf")
        settings.write_text(accounts.TOKEN_CHECK_SETTINGS)
        cfg.CONF([], project="nova", default_config_files=[str(settings)], default_config_dirs=[])
        self.flags(api_paste_config=f"{os.environ['OPENSTACK_ROOT']}/usr/share/nova-common/api-paste.ini", group="wsgi")
        self.flags(instances=-1, cores=-1, group="quota")
        self.flags(compute_driver="fake.MediumFakeDriver")
        self.stub_out("nova.virt.fake.MediumFakeDriver", Hypervisor)
        # Neutron's stub would empty a server's addresses at each reboot.
        self.stub_out("nova.network.neutron.API.get_instance_nw_info", cached_addresses)
        super()._setup_services()

    def runTest(self) -> None:
        """unittest wants a test to name."""


services = Nova()
services.setUp()
api = services.api_fixture.app()


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterator[bytes]:
    yield from api(environ, start_response)
    # uWSGI runs no green threads between requests, so the other services get their turn after each answer.
    eventlet.sleep(0.1)
