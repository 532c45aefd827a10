//! CORS: a bucket's rules, preflights, and the headers on other answers.

use http::Method;
use onefold_harness::{Auth, Request, Response};

use crate::fixture::{Bucket, with_document};

const RULES: &str = "<CORSRule><ID>a &lt;page&gt;</ID>\
    <AllowedOrigin>https://*.example.test</AllowedOrigin><AllowedOrigin>http://aba*aba</AllowedOrigin>\
    <AllowedMethod>PUT</AllowedMethod><AllowedMethod>GET</AllowedMethod>\
    <AllowedHeader>X-Amz-*</AllowedHeader><AllowedHeader>content-type</AllowedHeader>\
    <ExposeHeader>ETag</ExposeHeader><MaxAgeSeconds>600</MaxAgeSeconds></CORSRule>\
    <CORSRule><AllowedOrigin>*</AllowedOrigin><AllowedMethod>GET</AllowedMethod></CORSRule>";
const PAGE: &str = "https://app.example.test";

async fn configure(bucket: &Bucket, rules: &str) -> Response {
    let document = format!("<CORSConfiguration>{rules}</CORSConfiguration>");
    bucket.send(with_document(Request::put("").query("cors", ""), document)).await
}

fn preflight(origin: &str, method: &str, headers: &str) -> Request {
    Request::new(Method::OPTIONS, "key")
        .auth(Auth::Anonymous)
        .header("origin", origin)
        .header("access-control-request-method", method)
        .header("access-control-request-headers", headers)
}

fn granted<'a>(answer: &'a Response, what: &str) -> Option<&'a str> {
    answer.try_header(&format!("access-control-{what}"))
}

#[tokio::test]
async fn rules_are_stored_read_and_deleted() {
    let bucket = Bucket::new().await;
    let get = || bucket.send(Request::get("").query("cors", ""));
    get().await.fails(404, "NoSuchCORSConfiguration");
    configure(&bucket, RULES).await.ok();
    assert!(get().await.ok().text().contains(RULES));

    bucket.send(Request::delete("").query("cors", "")).await.has_status(204);
    get().await.fails(404, "NoSuchCORSConfiguration");
    bucket.send(preflight(PAGE, "GET", "")).await.fails(403, "AccessForbidden");
}

#[tokio::test]
async fn bad_rules_are_refused_and_the_old_ones_stand() {
    let bucket = Bucket::new().await;
    configure(&bucket, RULES).await.ok();
    for (rules, code) in [
        (String::new(), "MalformedXML"),
        (RULES.repeat(51), "MalformedXML"),
        (RULES.replace("<AllowedOrigin>*</AllowedOrigin>", ""), "MalformedXML"),
        (RULES.replace("PUT", "PATCH"), "InvalidRequest"),
        (RULES.replace("https", "*"), "InvalidRequest"),
        (RULES.replace("ETag", "*"), "InvalidRequest"),
        (RULES.replace("ETag", "a&#10;b"), "InvalidRequest"),
        (RULES.replace("600", "-1"), "InvalidRequest"),
        (RULES.replace("page", &"p".repeat(255)), "InvalidRequest"),
        (RULES.replace("example", &"e".repeat(64 << 10)), "MaxMessageLengthExceeded"),
    ] {
        configure(&bucket, &rules).await.fails(400, code);
    }
    bucket.send(preflight(PAGE, "PUT", "")).await.ok();
}

#[tokio::test]
async fn a_preflight_is_answered_by_the_first_rule_that_fits() {
    let bucket = Bucket::new().await;
    configure(&bucket, RULES).await.ok();
    let answer = bucket.send(preflight(PAGE, "PUT", "Content-Type, x-amz-meta-a").presigned(60)).await.ok();
    for (what, value) in [
        ("allow-origin", PAGE),
        ("allow-credentials", "true"),
        ("allow-methods", "PUT, GET"),
        ("allow-headers", "content-type, x-amz-meta-a"),
        ("expose-headers", "ETag"),
        ("max-age", "600"),
    ] {
        assert_eq!(granted(&answer, what), Some(value));
    }
    let answer = bucket.send(preflight("https://other.test", "GET", "")).await.ok();
    assert_eq!((granted(&answer, "allow-origin"), granted(&answer, "allow-credentials")), (Some("*"), None));

    for (origin, method, headers) in [
        ("https://app.example.test.other.test", "PUT", ""),
        ("http://ababa", "PUT", ""),
        (PAGE, "DELETE", ""),
        (PAGE, "PUT", "content-type, range"),
    ] {
        let answer = bucket.send(preflight(origin, method, headers)).await.fails(403, "AccessForbidden");
        assert_eq!(granted(&answer, "allow-origin"), None);
    }
    bucket.send(Request::new(Method::OPTIONS, "key").header("origin", PAGE)).await.fails(400, "BadRequest");
}

#[tokio::test]
async fn answers_and_errors_carry_the_headers_and_the_rules_authorize_nothing() {
    let bucket = Bucket::with_old().await;
    configure(&bucket, RULES).await.ok();
    for (request, status, origin) in [
        (Request::get("old"), 200, Some(PAGE)),
        (Request::get("missing"), 404, Some(PAGE)),
        (Request::get("old").auth(Auth::Anonymous), 403, Some(PAGE)),
        (Request::delete("old"), 204, None),
    ] {
        let answer = bucket.send(request.header("origin", PAGE)).await.has_status(status);
        assert_eq!(granted(&answer, "allow-origin"), origin);
        assert!(answer.header("vary").contains("Origin"));
    }
    assert_eq!(granted(&bucket.send(Request::get("")).await.ok(), "allow-origin"), None);
}

#[tokio::test]
async fn a_preflight_names_at_most_256_headers() {
    let bucket = Bucket::new().await;
    configure(&bucket, RULES).await.ok();
    let naming = |count| bucket.send(preflight(PAGE, "PUT", &"x-amz-a,".repeat(count)));
    naming(256).await.ok();
    naming(257).await.fails(400, "InvalidArgument");
}
