//! Makes sure at start that the cluster has a root key, and the admin key that is derived from it.

use std::time::Duration;

use onefold_control::{Change, Control};
use onefold_env::Env;
use onefold_node::Node;
use onefold_nodectl::auth::AdminKey;
use onefold_objects::{Error, KeyPair, Result};

pub const RETRY: Duration = Duration::from_secs(1);

/// Returns a key that had to be made up. It waits for as long as the metadata cannot be read.
pub async fn install(node: &Node, given: Option<KeyPair>, env: &Env) -> Result<Option<KeyPair>> {
    let spare = KeyPair::generate(&env.random);
    loop {
        match install_once(node, given.as_ref(), &spare).await {
            Err(Error::Store(error)) => {
                tracing::warn!(why = %error, "waiting for the cluster's metadata");
                tokio::time::sleep(RETRY).await;
            }
            installed => return Ok(installed?.filter(|key| *key == spare)),
        }
    }
}

fn admin_key(key: &KeyPair) -> [u8; 32] {
    AdminKey::of_root(&key.access_key, &key.secret_key).0
}

/// Sets the admin key unless there is one, and tells whether it is now this key's.
async fn offer(node: &Node, key: &KeyPair) -> Result<bool> {
    if node.control.state().admin_key.is_none() {
        node.control.change(Change::OfferAdminKey(admin_key(key))).await?;
    }
    Ok(node.control.state().admin_key == Some(admin_key(key)))
}

/// On a node that serves S3, the given key replaces the stored one. Returns the root key, if it is known.
async fn install_once(node: &Node, mut given: Option<&KeyPair>, spare: &KeyPair) -> Result<Option<KeyPair>> {
    let Some(objects) = &node.objects else {
        if let Some(key) = given
            && !offer(node, key).await?
        {
            tracing::warn!("ONEFOLD_ACCESS_KEY and ONEFOLD_SECRET_KEY are not this cluster's root key");
        }
        return Ok(None);
    };
    let stored = objects.root_key().await?;
    let revoked = &node.control.state().revoked_admin_keys;
    if given.take_if(|key| stored.is_some() && revoked.contains(&admin_key(key))).is_some() {
        tracing::warn!("ignoring ONEFOLD_ACCESS_KEY and ONEFOLD_SECRET_KEY: that root key was replaced");
    }
    let key = match given.or(stored.as_ref()) {
        Some(key) => key,
        // Of several nodes that start together, only one may make up the key.
        None if node.control.state().nodes.len() == 1 || offer(node, spare).await? => spare,
        None => {
            tracing::warn!("S3 has no root key until a node that serves it is started with the cluster's");
            return Ok(None);
        }
    };
    if node.control.state().admin_key != Some(admin_key(key)) {
        node.control.change(Change::SetAdminKey(admin_key(key))).await?;
    }
    if stored.as_ref() != Some(key) {
        objects.set_root_key(key.clone()).await?;
    }
    Ok(Some(key.clone()))
}
