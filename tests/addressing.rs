//! Path style, virtual-host style, proxies and regions. Only the Host header varies: every request goes to loopback.

use onefold_harness::Request;

use crate::fixture::{Bucket, OLD};

#[tokio::test]
async fn a_virtual_host_names_the_bucket() {
    let bucket = Bucket::new().await;
    let port = bucket.client.address().port();
    for domain in [format!("localhost:{port}"), format!("example.test:{port}"), "example.test".into()] {
        let send = |request: Request| {
            bucket.client.send(request.header("host", format!("{}.{domain}", bucket.name)))
        };
        send(Request::put("/dir/key").body(domain.clone())).await.ok();
        bucket.assert_holds("dir/key", &domain).await;
        send(Request::get("/dir/key").presigned(60)).await.ok().has_body(&domain);
        assert_eq!(send(Request::get("/")).await.ok().xml().texts("Contents/Key"), ["dir/key"]);
    }
}

#[tokio::test]
async fn a_bucket_with_dots_works_as_a_virtual_host() {
    let bucket = Bucket::new().await;
    let name = format!("{}.with.dots", bucket.name);
    let send = |request: Request| bucket.client.send(request.header("host", format!("{name}.example.test")));
    send(Request::put("/")).await.ok();
    send(Request::put("/key").body("dotted")).await.ok();
    bucket.client.send(Request::get("key").in_bucket(&name)).await.ok().has_body("dotted");
}

#[tokio::test]
async fn the_bare_domain_is_path_style() {
    let bucket = Bucket::with_old().await;
    for host in ["localhost", "localhost:9000", "example.test", "example.test:9000"] {
        bucket.send(Request::get("old").header("host", host)).await.ok().has_body(OLD);
    }
}

#[tokio::test]
async fn a_url_presigned_for_a_proxys_name_works() {
    let bucket = Bucket::with_old().await;
    for host in ["backups.proxy.test", "backups.proxy.test:8443", "proxy"] {
        let request = Request::get("old").presigned(60).header("host", host);
        let request =
            request.unsigned_header("x-forwarded-proto", "https").unsigned_header("via", "1.1 proxy");
        bucket.send(request).await.ok().has_body(OLD);
    }
}

#[tokio::test]
async fn any_region_name_is_accepted() {
    let bucket = Bucket::with_old().await;
    for region in ["eu-west-3", "auto", "default", "US", "my_rack"] {
        let client = bucket.client.in_region(region);
        client.send(Request::get(bucket.path("old"))).await.ok().has_body(OLD);
        client.send(Request::get(bucket.path("old")).presigned(60)).await.ok().has_body(OLD);
    }
}

#[tokio::test]
async fn a_parameter_for_the_clients_own_use_changes_nothing() {
    let bucket = Bucket::new().await;
    bucket.send(Request::put("key").query("x-id", "PutObject").body("data")).await.ok();
    bucket
        .send(Request::get("key").query("x-id", "GetObject").query("x-user", "ann"))
        .await
        .ok()
        .has_body("data");
    bucket.send(Request::delete("key").query("x-id", "DeleteObject")).await.has_status(204);
    bucket.assert_lacks("key").await;
}
