//! Letting users and nodes in.
//!
//! An invitation is a short-lived certificate with the role of a guest, who can do nothing but trade
//! it for real credentials. What it is for is written in it.

use std::sync::Arc;
use std::time::Duration;

use minihdfs_proto::admin::{Admission, Invite, Invitee, IssueToken, Redeem};
use minihdfs_proto::rpc::Router;
use minihdfs_proto::security::{Claims, Credentials, Identity, Principal, Role, UserToken};
use minihdfs_proto::{Error, Name, Result, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Server;

const LONGEST_INVITATION: Duration = Duration::from_secs(7 * 24 * 3600);
const LONGEST_TOKEN: Duration = Duration::from_secs(366 * 24 * 3600);

/// The certificate's own dates are checked only when a connection opens.
#[derive(Serialize, Deserialize)]
struct Terms {
    invitee: Invitee,
    expires: Timestamp,
    /// Of the invitee, so that revoking them ends the invitation too.
    generation: u32,
}

pub fn add_routes(server: &Arc<Server>, router: &mut Router) {
    router.unary(server, |server, caller, call: Invite| async move {
        let target = json!(call.invitee);
        server.audit.outcome(&caller, "invite", target, invite(&server, &caller, call))
    });
    router.unary(server, |server, guest, Redeem(name)| async move {
        let admission = redeem(&server, &guest, name).await;
        server.audit.outcome(&guest, "redeem invitation", json!(null), admission)
    });
    router.unary(server, |server, caller, call: IssueToken| async move {
        let target = json!(call.user);
        let token = issue_token(&server, &caller, call).await;
        server.audit.outcome(&caller, "issue token", target, token)
    });
}

fn invite(server: &Server, caller: &Identity, call: Invite) -> Result<Credentials> {
    caller.require_admin()?;
    if call.lifetime > LONGEST_INVITATION {
        return Err(Error::Invalid("an invitation can last for 7 days".to_owned()));
    }
    let principal = principal(&call.invitee);
    principal.iter().try_for_each(Principal::check_name)?;
    if let Invitee::DataNode(Some(name)) = &call.invitee {
        require_silent(server, name)?;
    }
    let generation = principal.map_or(0, |it| server.generation(&it));
    let expires = Timestamp(Timestamp::now().0 + call.lifetime.as_millis() as i64);
    let guest = Identity {
        lent_for: Some(json!(Terms { invitee: call.invitee, expires, generation }).to_string()),
        ..Identity::new(&format!("{:016x}", rand::random::<u64>()), Role::Guest)
    };
    server.authority.issue_for(&guest, call.lifetime)
}

fn principal(invitee: &Invitee) -> Option<Principal> {
    match invitee.clone() {
        Invitee::User { name, .. } => Some(Principal::User(name)),
        Invitee::NameNode(name) => Some(Principal::NameNode(name)),
        Invitee::DataNode(name) => name.map(Principal::Node),
    }
}

/// A second node of one name would lock out the first at its next restart.
fn require_silent(server: &Server, name: &Name) -> Result<()> {
    let nodes = server.as_leader(|namenode| Ok(namenode.cluster_report().nodes))?;
    match nodes.iter().any(|node| node.name == name && (node.is_live || node.is_restarting)) {
        true => Err(Error::Invalid(format!("a live node is called {name} already"))),
        false => Ok(()),
    }
}

async fn redeem(server: &Server, guest: &Identity, own_name: Name) -> Result<Admission> {
    guest.require_role(Role::Guest)?;
    let terms = guest.lent_for.as_ref().and_then(|terms| serde_json::from_str(terms).ok());
    let Terms { invitee, generation: invited, .. } = terms
        .filter(|terms: &Terms| Timestamp::now() < terms.expires)
        .ok_or(Error::Denied("the invitation has expired".to_owned()))?;
    server.confirm_leadership().await?;
    let principal = principal(&invitee).unwrap_or(Principal::Node(own_name.clone()));
    if server.generation(&principal) != invited {
        return Err(Error::Denied(format!(
            "{principal} has been revoked, and needs a new invitation by name"
        )));
    }
    let (name, role) = match invitee {
        Invitee::DataNode(None) => {
            server.as_leader(|namenode| match namenode.state().node_id(&own_name) {
                Some(_) => Err(Error::Invalid(format!(
                    "a DataNode is called {own_name} already; choose another with --name"
                ))),
                None => Ok(()),
            })?;
            let credentials = server.issue(&own_name, Role::DataNode)?;
            server.commit(server.with(|namenode| namenode.enrol(&own_name))).await?;
            return Ok(Admission { credentials, authority_pem: None });
        }
        Invitee::DataNode(Some(name)) => {
            require_silent(server, &name).map(|()| (name, Role::DataNode))?
        }
        Invitee::NameNode(name) => (name, Role::NameNode),
        Invitee::User { name, is_admin } => {
            let role = user(server, &name)?.role;
            (name, if is_admin { role } else { Role::User })
        }
    };
    if role == Role::NameNode {
        server.require_replaceable(&name)?;
    }
    server.commit(server.with(|namenode| namenode.expulsion(guest.principal()))).await?;
    match role {
        Role::NameNode => server.equip_namenode(&name).await,
        _ => Ok(Admission { credentials: server.issue(&name, role)?, authority_pem: None }),
    }
}

fn user(server: &Server, name: &Name) -> Result<Identity> {
    server.as_leader(|namenode| {
        let accounts = &namenode.state().tables.accounts;
        let unknown = || Error::Invalid(format!("there is no user {name}; see `hdfs admin users`"));
        let is_admin = accounts.users.get(name).ok_or_else(unknown)?.is_admin;
        let identity = Identity::new(name, if is_admin { Role::Admin } else { Role::User });
        Ok(Identity {
            generation: accounts.revocations.generation(&identity.principal()),
            ..identity
        })
    })
}

async fn issue_token(server: &Server, caller: &Identity, call: IssueToken) -> Result<UserToken> {
    if caller.lent_for.is_some() || !matches!(caller.role, Role::User | Role::Admin) {
        return Err(Error::Denied("only a user with a certificate can get a token".to_owned()));
    } else if call.lifetime > LONGEST_TOKEN {
        return Err(Error::Invalid("a token can last for 366 days".to_owned()));
    }
    server.confirm_leadership().await?;
    let bearer = match call.user.filter(|user| *user != caller.name) {
        None => caller.clone(),
        Some(other) => caller.require_admin().and_then(|()| user(server, &other))?,
    };
    Ok(server.authority.signer().sign(Claims::new(&bearer, call.purpose, call.lifetime)))
}
