"""Where the services listen, and who may log in to them."""

import os

from keystoneauth1 import session
from keystoneauth1.identity import v3
from keystoneclient.v3 import client

KEYSTONE_URL = f"http://{os.environ['KEYSTONE_ADDRESS']}/v3"
NOVA_URL = f"http://{os.environ['NOVA_ADDRESS']}/v2.1"
MAGNUM_URL = f"http://{os.environ['MAGNUM_ADDRESS']}/v1"
REGION = "RegionOne"
PASSWORD = "only-for-tests"
# The clusters' owner is an ordinary member, outside the default domain. This names the user, project and domain.
OWNER = "owner"
TRUSTEE_DOMAIN = "magnum"

# With these a service checks its callers' tokens.
TOKEN_CHECK_SETTINGS = f"""
[keystone_authtoken]
www_authenticate_uri = {KEYSTONE_URL}
auth_url = {KEYSTONE_URL}
auth_type = password
username = admin
password = {PASSWORD}
project_name = admin
user_domain_id = default
project_domain_id = default
"""


def log_in(name: str, domain: str) -> session.Session:
    """Logs a user in to the project of the same name."""
    return session.Session(v3.Password(
        KEYSTONE_URL, username=name, password=PASSWORD, user_domain_name=domain,
        project_name=name, project_domain_name=domain,
    ))


def keystone_as_admin() -> client.Client:
    return client.Client(session=log_in("admin", "Default"))


def register() -> None:
    """Adds Nova and Magnum to the catalog, the owner, and the domain of Magnum's trustees."""
    keystone = keystone_as_admin()
    for service_type, url in {"compute": NOVA_URL, "container-infra": MAGNUM_URL}.items():
        service = keystone.services.create(service_type, service_type)
        keystone.endpoints.create(service, url, interface="public", region=REGION)

    domain = keystone.domains.create(OWNER)
    project = keystone.projects.create(OWNER, domain)
    owner = keystone.users.create(OWNER, domain=domain, password=PASSWORD)
    keystone.roles.grant(keystone.roles.find(name="member"), user=owner, project=project)

    trustees = keystone.domains.create(TRUSTEE_DOMAIN)
    trustees_admin = keystone.users.create("admin", domain=trustees, password=PASSWORD)
    keystone.roles.grant(keystone.roles.find(name="admin"), user=trustees_admin, domain=trustees)
