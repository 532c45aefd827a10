//! Runs a node behind its ports until a signal stops it.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use onefold_control::Change;
use onefold_env::Env;
use onefold_node::{Drive, FolderDrive, Node};
use onefold_nodectl::auth::AdminKey;
use onefold_objects::KeyPair;
use onefold_s3::{Limits, Metrics, serve_http};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::admin::Admin;
use crate::settings::{self, Serve};

const ADMIN_CONNECTIONS: usize = 128;

pub async fn serve(settings: Serve) -> Result<()> {
    let (env, given_key) = (Env::system(), settings::root_key()?);
    let stop = stop_on_signal()?;
    // Ports first: a start that is going to fail should not have touched the disks.
    let (s3, admin) = (listen("--s3", settings.s3)?, listen("--admin", settings.admin)?);
    let addresses = (s3.local_addr()?, admin.local_addr()?);

    let mut requests = crate::metrics::registry();
    let metrics = Metrics::register(&mut requests);
    let port = Arc::new(Admin { node: OnceLock::new(), requests, env: env.clone() });
    let limits = Limits { max_connections: ADMIN_CONNECTIONS, client_timeout: settings.client_timeout };
    let answering = port.clone();
    tokio::spawn(serve_http(admin, limits, stop.clone(), move |request, peer| {
        let (port, (request, _)) = (answering.clone(), request.into_parts());
        async move { port.answer(&request, peer).await }
    }));

    let Some(node) = stop.run_until_cancelled(Node::start(node_config(&settings)?, env.clone())).await else {
        return Ok(());
    };
    let node = Arc::new(node?);
    let generated_key = install_root_key(&node, given_key, &env).await?;
    port.node.get_or_init(|| node.clone());
    announce(addresses, generated_key);

    let config = onefold_s3::Config {
        domains: settings.domain,
        max_connections: settings.max_connections.map_or(settings.memory.connections(), |most| most as usize),
        client_timeout: settings.client_timeout,
    };
    // As a task, so that accepting runs on the workers with everything else.
    tokio::spawn(onefold_s3::serve(s3, node.objects.clone(), env, config, metrics, stop)).await?;
    node.stop().await;
    tracing::info!("stopped");
    Ok(())
}

fn node_config(settings: &Serve) -> Result<onefold_node::Config> {
    let drives = settings
        .disk
        .iter()
        .map(|disk| Ok(Arc::new(FolderDrive::new(&disk.path, disk.cap)?) as Arc<dyn Drive>));
    Ok(onefold_node::Config {
        name: settings
            .name
            .clone()
            .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into()),
        drives: drives.collect::<Result<_>>()?,
        survive: settings.survive,
        memory: settings.memory,
    })
}

fn stop_on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            tracing::info!("stopping once the requests under way have finished");
            stop.cancel();
        });
    }
    Ok(stop)
}

fn listen(flag: &str, address: SocketAddr) -> Result<TcpListener> {
    const BACKLOG: u32 = 4096;
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().with_context(|| format!("cannot listen on {address} ({flag})"))
}

/// The given key replaces the stored one. Returns a key that had to be made up.
async fn install_root_key(node: &Node, given: Option<KeyPair>, env: &Env) -> Result<Option<KeyPair>> {
    let stored = node.objects.root_key().await?;
    let generated = (given.is_none() && stored.is_none()).then(|| KeyPair::generate(&env.random));
    let key = given.or(stored.clone()).or(generated.clone()).context("there is no root key")?;
    let AdminKey(admin_key) = AdminKey::of_root(&key.access_key, &key.secret_key);
    if node.control.state().admin_key != Some(admin_key) {
        node.control.change(Change::SetAdminKey(admin_key)).await?;
    }
    if stored.as_ref() != Some(&key) {
        node.objects.set_root_key(key).await?;
    }
    Ok(generated)
}

fn announce((s3, admin): (SocketAddr, SocketAddr), generated_key: Option<KeyPair>) {
    let mut text = String::new();
    if let Some(KeyPair { access_key, secret_key }) = generated_key {
        text = format!(
            "This is the new store's root key. Save it: it is not shown again.\n\n  \
             export ONEFOLD_ACCESS_KEY={access_key} ONEFOLD_SECRET_KEY={secret_key}\n  \
             export AWS_ACCESS_KEY_ID=$ONEFOLD_ACCESS_KEY AWS_SECRET_ACCESS_KEY=$ONEFOLD_SECRET_KEY\n  \
             export AWS_ENDPOINT_URL=http://{s3}\n  \
             aws s3 mb s3://backups\n  \
             aws s3 cp FILE s3://backups/\n  \
             nodectl --admin {admin} status\n\n"
        );
    }
    if let Err(error) = writeln!(std::io::stdout(), "{text}S3:    http://{s3}\nAdmin: http://{admin}") {
        tracing::warn!(%error, "cannot write to standard output");
    }
    tracing::info!(%s3, %admin, "serving");
}
