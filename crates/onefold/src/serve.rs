//! Runs a node behind its ports until a signal stops it.

use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use onefold_collect::Pace;
use onefold_control::Control;
use onefold_env::Env;
use onefold_node::{Drive, FolderDrive, Node, Rpc};
use onefold_nodectl::disks::DiskSetting;
use onefold_objects::{KeyPair, Objects, Timestamp};
use onefold_rpc::{Tcp, Transport};
use onefold_s3::{Gauge, Limits, Metrics, Tls, serve_http};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::admin::Admin;
use crate::settings::{self, Settings};
use crate::{master_key, root_key};

const ADMIN_CONNECTIONS: usize = 128;
/// A removed node goes on answering for this long, so that `nodectl` sees the removal end.
const FAREWELL: Duration = Duration::from_secs(2);
const METADATA_PATIENCE: Duration = Duration::from_secs(5);

/// Where the node listens.
#[derive(Clone)]
struct Addresses {
    /// Of the S3 and admin ports.
    scheme: &'static str,
    s3: Option<SocketAddr>,
    admin: SocketAddr,
    rpc: Option<String>,
}

pub async fn serve(settings: Settings) -> Result<()> {
    let (env, given_key) = (Env::system(), settings::root_key()?);
    let master_keys = master_key::given(&settings)?;
    let stop = stop_on_signal()?;
    // Ports first: a start that is going to fail should not have touched the disks.
    let tls = load_tls(&settings, &env, &stop)?;
    let rpc = listen_to_nodes(&settings).await?;
    let s3 = settings.access.as_ref().map(|access| listen("--s3", access.s3)).transpose()?;
    let admin = listen("--admin", settings.node.admin)?;
    let addresses = Addresses {
        scheme: if tls.is_some() { "https" } else { "http" },
        s3: s3.as_ref().map(TcpListener::local_addr).transpose()?,
        admin: admin.local_addr()?,
        rpc: rpc.as_ref().map(|rpc| rpc.server.address().into()),
    };

    let mut requests = crate::metrics::registry();
    let metrics = Metrics::register(&mut requests);
    let port = Arc::new(Admin { node: OnceLock::new(), requests, env: env.clone() });
    let client_timeout = settings.node.client_timeout;
    let (limits, answering) = (Limits { max_connections: ADMIN_CONNECTIONS, client_timeout }, port.clone());
    tokio::spawn(serve_http(admin, tls.clone(), limits, stop.clone(), move |request, peer| {
        let (port, (request, _)) = (answering.clone(), request.into_parts());
        async move { port.answer(&request, peer.address).await }
    }));

    let starting = Node::start(node_config(&settings, rpc)?, env.clone());
    let Some(node) = stop.run_until_cancelled(starting).await else { return Ok(()) };
    let node = Arc::new(node?);
    if let Some((objects, keys)) = node.objects.as_ref().zip(master_keys) {
        objects.give_master_keys(keys);
    }
    tokio::spawn(stop.clone().run_until_cancelled_owned(stop_when_removed(node.clone(), stop.clone())));
    let installing = install_keys(node.clone(), given_key, env.clone(), addresses.clone());
    let installing = tokio::spawn(stop.clone().run_until_cancelled_owned(installing));
    if let Some(installed) = stop.run_until_cancelled(unless_stuck(&node, installing)).await {
        installed?;
        port.node.get_or_init(|| node.clone());
        announce(addresses);
    }

    if let (Some(s3), Some(access), Some(objects)) = (s3, settings.access, node.objects.clone()) {
        tokio::spawn(
            stop.clone().run_until_cancelled_owned(confirm_date(objects.clone(), access.confirm_date)),
        );
        let max_connections =
            access.max_connections.map_or(settings.node.memory.connections(), |most| most as usize);
        let measured = node.clone();
        let gauge: Gauge = Arc::new(move || Box::pin(crate::status::space(measured.clone())));
        let tls_proxies = access.tls_proxy.iter().map(IpAddr::to_canonical).collect();
        let config = onefold_s3::Config {
            domains: access.domain,
            max_connections,
            client_timeout,
            tls,
            tls_proxies,
            gauge,
        };
        // As a task, so that accepting runs on the workers with everything else.
        tokio::spawn(onefold_s3::serve(s3, objects, env, config, metrics, stop.clone())).await?;
    }
    stop.cancelled().await;
    node.stop().await;
    tracing::info!("stopped");
    Ok(())
}

async fn confirm_date(objects: Objects, date: Option<Timestamp>) {
    let Some(date) = date else { return };
    loop {
        match objects.confirm_date(date).await {
            Ok(true) => return tracing::info!(%date, "the store goes by the clocks"),
            Ok(false) => {
                return tracing::warn!(%date, "--confirm-date does nothing: the clocks say another day");
            }
            Err(_) => tokio::time::sleep(METADATA_PATIENCE).await,
        }
    }
}

fn load_tls(settings: &Settings, env: &Env, stop: &CancellationToken) -> Result<Option<Tls>> {
    let Some(files) = settings.tls()? else { return Ok(None) };
    let (tls, renewing) = Tls::load(files, env.clone()).context("cannot serve TLS")?;
    tokio::spawn(stop.clone().run_until_cancelled_owned(renewing));
    Ok(Some(tls))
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

pub fn drives(disks: &[DiskSetting]) -> Result<Vec<Arc<dyn Drive>>> {
    disks.iter().map(|disk| Ok(Arc::new(FolderDrive::new(disk.path.as_ref(), disk.cap)?) as _)).collect()
}

fn node_config(settings: &Settings, rpc: Option<Rpc>) -> Result<onefold_node::Config> {
    Ok(onefold_node::Config {
        name: settings.node.name.clone().unwrap_or_else(|| default_name(rpc.as_ref())),
        rack: settings.node.rack.clone().unwrap_or_default(),
        drives: drives(&settings.disks)?,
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
            grace: settings.node.repair_grace,
            ..Pace::default()
        },
    })
}

async fn stop_when_removed(node: Arc<Node>, stop: CancellationToken) {
    node.control.removed().await;
    tracing::info!("this node was removed from the cluster, and stops");
    tokio::time::sleep(FAREWELL).await;
    stop.cancel();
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

async fn install_keys(node: Arc<Node>, given: Option<KeyPair>, env: Env, addresses: Addresses) -> Result<()> {
    let generated = root_key::install(&node, given, &env).await?;
    if let (Some(KeyPair { access_key, secret_key }), Addresses { scheme, s3: Some(s3), admin, .. }) =
        (generated, addresses)
    {
        print(&format!(
            "This is the new store's root key. Save it: it is not shown again.\n\n  \
             export ONEFOLD_ACCESS_KEY={access_key} ONEFOLD_SECRET_KEY={secret_key}\n  \
             export AWS_ACCESS_KEY_ID=$ONEFOLD_ACCESS_KEY AWS_SECRET_ACCESS_KEY=$ONEFOLD_SECRET_KEY\n  \
             export AWS_ENDPOINT_URL={scheme}://{s3}\n  \
             aws s3 mb s3://backups\n  \
             aws s3 cp FILE s3://backups/\n  \
             nodectl --admin {scheme}://{admin} status\n\n"
        ));
    }
    if let Some(objects) = &node.objects {
        master_key::check(objects).await;
    }
    Ok(())
}

/// Metadata that is lost comes back only at the operator's word, which needs the admin port.
async fn unless_stuck(node: &Node, mut installing: JoinHandle<Option<Result<()>>>) -> Result<()> {
    loop {
        match tokio::time::timeout(METADATA_PATIENCE, &mut installing).await {
            Ok(installed) => return installed?.unwrap_or(Ok(())),
            Err(_) if node.control.state().admin_key.is_some() => return Ok(()),
            Err(_) => {}
        }
    }
}

fn announce(Addresses { scheme, s3, admin, rpc }: Addresses) {
    let mut text = String::from_iter(s3.map(|s3| format!("S3:    {scheme}://{s3}\n")));
    text.push_str(&format!("Admin: {scheme}://{admin}\n"));
    text.extend(rpc.as_ref().map(|rpc| format!("RPC:   {rpc}\n")));
    print(&text);
    tracing::info!(s3 = s3.map(tracing::field::display), %admin, rpc, "serving");
}

fn print(text: &str) {
    if let Err(error) = std::io::stdout().write_all(text.as_bytes()) {
        tracing::warn!(%error, "cannot write to standard output");
    }
}
