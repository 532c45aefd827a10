//! Runs a node behind its ports until a signal stops it.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use onefold_collect::Pace;
use onefold_env::Env;
use onefold_node::{Drive, FolderDrive, Node, Rpc};
use onefold_objects::KeyPair;
use onefold_rpc::{Tcp, Transport};
use onefold_s3::{Limits, Metrics, serve_http};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::admin::Admin;
use crate::root_key;
use crate::settings::{self, Settings};

const ADMIN_CONNECTIONS: usize = 128;

/// Where the node listens.
struct Addresses {
    s3: Option<SocketAddr>,
    admin: SocketAddr,
    rpc: Option<String>,
}

pub async fn serve(settings: Settings) -> Result<()> {
    let (env, given_key) = (Env::system(), settings::root_key()?);
    let stop = stop_on_signal()?;
    // Ports first: a start that is going to fail should not have touched the disks.
    let rpc = listen_to_nodes(&settings).await?;
    let s3 = settings.access.as_ref().map(|access| listen("--s3", access.s3)).transpose()?;
    let admin = listen("--admin", settings.node.admin)?;
    let addresses = Addresses {
        s3: s3.as_ref().map(TcpListener::local_addr).transpose()?,
        admin: admin.local_addr()?,
        rpc: rpc.as_ref().map(|rpc| rpc.server.address().into()),
    };

    let mut requests = crate::metrics::registry();
    let metrics = Metrics::register(&mut requests);
    let port = Arc::new(Admin { node: OnceLock::new(), requests, env: env.clone() });
    let client_timeout = settings.node.client_timeout;
    let (limits, answering) = (Limits { max_connections: ADMIN_CONNECTIONS, client_timeout }, port.clone());
    tokio::spawn(serve_http(admin, limits, stop.clone(), move |request, peer| {
        let (port, (request, _)) = (answering.clone(), request.into_parts());
        async move { port.answer(&request, peer).await }
    }));

    let starting = Node::start(node_config(&settings, rpc)?, env.clone());
    let Some(node) = stop.run_until_cancelled(starting).await else { return Ok(()) };
    let node = Arc::new(node?);
    if let Some(generated_key) = stop.run_until_cancelled(root_key::install(&node, given_key, &env)).await {
        port.node.get_or_init(|| node.clone());
        announce(addresses, generated_key?);
    }

    if let (Some(s3), Some(access), Some(objects)) = (s3, settings.access, node.objects.clone()) {
        let max_connections =
            access.max_connections.map_or(settings.node.memory.connections(), |most| most as usize);
        let config = onefold_s3::Config { domains: access.domain, max_connections, client_timeout };
        // As a task, so that accepting runs on the workers with everything else.
        tokio::spawn(onefold_s3::serve(s3, objects, env, config, metrics, stop.clone())).await?;
    }
    stop.cancelled().await;
    node.stop().await;
    tracing::info!("stopped");
    Ok(())
}

async fn listen_to_nodes(settings: &Settings) -> Result<Option<Rpc>> {
    let Some((address, secret)) = settings.rpc()? else { return Ok(None) };
    let transport = Transport::secure(Arc::new(Tcp), &secret)?;
    let rpc = Rpc::listen(transport, &address.to_string(), settings.node.advertise.clone()).await;
    rpc.map(Some).with_context(|| format!("cannot listen on {address} (--rpc)"))
}

fn default_name(rpc: Option<&Rpc>) -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    match rpc.and_then(|rpc| rpc.address.rsplit_once(':')) {
        Some((_, port)) => format!("{host}-{port}"),
        None => host,
    }
}

fn node_config(settings: &Settings, rpc: Option<Rpc>) -> Result<onefold_node::Config> {
    let drives = settings
        .disks
        .iter()
        .map(|disk| Ok(Arc::new(FolderDrive::new(&disk.path, disk.cap)?) as Arc<dyn Drive>));
    Ok(onefold_node::Config {
        name: settings.node.name.clone().unwrap_or_else(|| default_name(rpc.as_ref())),
        drives: drives.collect::<Result<_>>()?,
        access: settings.access.is_some(),
        rpc,
        join: settings.node.join.clone(),
        init: settings.init,
        survive: settings.survive,
        memory: settings.node.memory,
        balance: onefold_objects::Balance::default(),
        gc: Pace {
            interval: settings.node.gc_interval,
            scrub_interval: settings.node.scrub_interval,
            ..Pace::default()
        },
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
    onefold_env::listen(address).with_context(|| format!("cannot listen on {address} ({flag})"))
}

fn announce(Addresses { s3, admin, rpc }: Addresses, generated_key: Option<KeyPair>) {
    let mut text = String::new();
    if let Some((KeyPair { access_key, secret_key }, s3)) = generated_key.zip(s3) {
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
    text.extend(s3.map(|s3| format!("S3:    http://{s3}\n")));
    text.push_str(&format!("Admin: http://{admin}\n"));
    text.extend(rpc.as_ref().map(|rpc| format!("RPC:   {rpc}\n")));
    if let Err(error) = std::io::stdout().write_all(text.as_bytes()) {
        tracing::warn!(%error, "cannot write to standard output");
    }
    tracing::info!(s3 = s3.map(tracing::field::display), %admin, rpc, "serving");
}
