"""Magnum's API, conductor and periodic tasks in one process. Only Heat's client is replaced.

Beside Magnum's API, POST /bed/clusters creates a cluster, and GET /bed/stacks/ID shows what Heat has been asked.
"""

import eventlet

eventlet.monkey_patch()

import dataclasses
import os
import uuid
from pathlib import Path

import eventlet.wsgi
import webob
import webob.dec
from magnum import objects
from magnum.api import app
from magnum.common import clients, context, rpc_service, service
from magnum.conductor.handlers import cluster_conductor
from magnum.conductor.handlers.common import cert_manager, trust_manager
from magnum.db.sqlalchemy import api as database
from magnum.db.sqlalchemy import models
from oslo_config import cfg

import accounts
import heat

SETTINGS = f"""
[DEFAULT]
transport_url = fake:/
[api]
api_paste_config = {os.environ["OPENSTACK_ROOT"]}/usr/share/magnum-common/api-paste.ini
[database]
connection = sqlite:///{Path.cwd()}/magnum.db
[certificates]
cert_manager_type = x509keypair
[cluster]
temp_cache_dir = {Path.cwd()}
[kubernetes]
health_polling_interval = 2
[trust]
trustee_domain_name = {accounts.TRUSTEE_DOMAIN}
trustee_domain_admin_name = admin
trustee_domain_admin_domain_name = {accounts.TRUSTEE_DOMAIN}
trustee_domain_admin_password = {accounts.PASSWORD}
"""


def owner_context() -> context.RequestContext:
    session = accounts.log_in(accounts.OWNER, accounts.OWNER)
    access = session.auth.get_access(session)
    return context.make_context(
        auth_token=access.auth_token, auth_token_info=access._data,
        user_id=access.user_id, project_id=access.project_id, roles=access.role_names,
    )


def create_cluster(labels: dict[str, str], stack: heat.Stack) -> objects.Cluster:
    """Stores what Magnum has once Heat has built a cluster."""
    ctx = owner_context()
    owned = {"project_id": ctx.project_id, "labels": labels}
    template = objects.ClusterTemplate(
        ctx, coe="kubernetes", server_type="vm", cluster_distro="fedora-coreos", user_id=ctx.user_id, **owned
    )
    template.create()
    cluster = objects.Cluster(
        ctx, uuid=str(uuid.uuid4()), name="k8s", cluster_template_id=template.uuid, user_id=ctx.user_id,
        stack_id=stack.id, status="CREATE_IN_PROGRESS", health_status="UNKNOWN", health_status_reason={},
        floating_ip_enabled=False, master_lb_enabled=False, **owned,
    )
    cluster.create()
    for role, addresses in {"master": ["192.0.2.1"], "worker": list(stack.servers.values())}.items():
        objects.NodeGroup(
            ctx, name=f"default-{role}", role=role, cluster_id=cluster.uuid, stack_id=stack.id, is_default=True,
            node_addresses=addresses, node_count=len(addresses), min_node_count=0, status="CREATE_COMPLETE", **owned,
        ).create()
    trust_manager.create_trustee_and_trust(clients.OpenStackClients(ctx), cluster)
    cert_manager.generate_certificates_to_cluster(cluster, context=ctx)
    cluster.status = "CREATE_COMPLETE"
    cluster.save()
    return cluster


@webob.dec.wsgify
def application(request: webob.Request) -> webob.Response:
    if request.path == "/bed/clusters":
        stack = heat_client.stacks.create(request.json["Workers"], request.json["HeatFailure"])
        cluster = create_cluster(request.json["Labels"], stack)
        return webob.Response(status=201, json={
            "ID": cluster.uuid, "StackID": stack.id, "Servers": list(stack.servers), "TrustID": cluster.trust_id,
            "TrusteeID": cluster.trustee_user_id, "TrusteePassword": cluster.trustee_password,
        })
    if request.path.startswith("/bed/stacks/"):
        stack = heat_client.stacks.get(request.path.removeprefix("/bed/stacks/"))
        return webob.Response(json=dataclasses.asdict(stack))
    return request.get_response(api)


accounts.register()
Path("magnum.conf").write_text(SETTINGS + accounts.TOKEN_CHECK_SETTINGS)
service.prepare_service(["magnum", "--config-file=magnum.conf"])
models.Base.metadata.create_all(database.get_engine())
heat_client = heat.Client()
clients.OpenStackClients.heat = lambda _clients: heat_client

conductor = rpc_service.Service(cfg.CONF.conductor.topic, "bed", [cluster_conductor.Handler()], "magnum-conductor")
conductor.create_periodic_tasks()
conductor.start()
api = app.load_app()
host, port = os.environ["MAGNUM_ADDRESS"].split(":")
eventlet.wsgi.server(eventlet.listen((host, int(port))), application)
