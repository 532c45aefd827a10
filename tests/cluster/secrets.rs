//! Without the secret or a key, every port gives a health check at most, and the log says why.

use std::net::SocketAddr;

use onefold_harness::{Node, Response, Role, Wire, wait_for};

use super::{BUCKET, put, start};

const SMALLEST: [(Role, usize); 2] = [(Role::Storage, 1), (Role::Access, 1)];

async fn ask(address: SocketAddr, path: &str) -> Wire {
    let mut wire = Wire::connect(address).await;
    wire.send(format!("GET {path} HTTP/1.1\r\nhost: {address}\r\n\r\n").as_bytes()).await;
    wire
}

async fn answer(address: SocketAddr, path: &str) -> Response {
    ask(address, path).await.response().await
}

fn assert_logs(node: &Node, text: &str) {
    wait_for(&format!("`{text}` in the log"), || node.log().contains(text).then_some(()));
}

#[tokio::test]
async fn a_node_with_a_wrong_secret_or_none_cannot_join() {
    let (_turn, cluster) = start(&SMALLEST).await;
    for role in [Role::Storage, Role::Access] {
        let mut wrong = cluster.outsider(role, Some("not the secret of this cluster"));
        assert_logs(&wrong, "another cluster secret");
        assert_logs(&cluster[0], "refused a caller: it has another cluster secret");
        assert_eq!(wrong.process().stdout(), "");

        let exit = cluster.outsider(role, None).process().wait();
        assert!(!exit.status.success() && exit.stderr.contains("ONEFOLD_CLUSTER_SECRET"), "{exit}");
    }
    assert_eq!(cluster[0].operator().status()["nodes"].as_array().unwrap().len(), 2);
    assert!(cluster.nodes.iter().all(|node| !node.log().contains(onefold_harness::SECRET)));
}

#[tokio::test]
async fn a_caller_with_no_secret_gets_only_a_health_check_from_any_port() {
    /// The length of a TLS alert.
    const ALERT: usize = 7;
    let (_turn, cluster) = start(&SMALLEST).await;
    cluster[1].client().send(put("private", "private")).await.ok();
    for node in &cluster.nodes {
        assert!(ask(node.rpc(), "/").await.closed().await <= ALERT);
        let mut grpc = Wire::connect(node.rpc()).await;
        grpc.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await;
        assert!(grpc.closed().await <= ALERT);
        assert_logs(node, "cannot prove the cluster secret");

        answer(node.admin(), "/health/live").await.ok();
        answer(node.admin(), "/health/ready").await.ok();
        answer(node.admin(), "/api/v1/status").await.has_status(401);
        assert_logs(node, "refused an admin request");
    }
    for path in ["/".into(), format!("/{BUCKET}"), format!("/{BUCKET}/private")] {
        answer(cluster[1].s3().unwrap(), &path).await.fails(403, "AccessDenied");
    }
}
