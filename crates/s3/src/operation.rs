//! The table of operations: how each is recognized, all that it understands, and the function that does it.
//!
//! A request with a parameter that its operation does not list matches nothing. So `DELETE /bucket?cors`
//! is not implemented, and is never taken for DeleteBucket.

use futures::future::BoxFuture;
use http::Method;

use crate::attributes::METADATA_PREFIX;
use crate::call::{Call, EXPECTED_SOURCE_OWNER};
use crate::conditions::{ON_READ, ON_SOURCE, ON_WRITE};
use crate::error::{Result, error};
use crate::head::Head;
use crate::head::Level::{self, Bucket, Object, Service};
use crate::ops::{bucket, copy, delete, list, multipart, object};
use crate::payload::TRAILER;
use crate::response::Response;
use crate::{checksum, unbuilt};

type Names = &'static [&'static str];
type Run = for<'a> fn(Call<'a>) -> BoxFuture<'a, Result<Response>>;

pub struct Operation {
    pub name: &'static str,
    method: &'static str,
    level: Level,
    /// The parameters that a request must have to be this operation.
    marks: Names,
    parameters: Names,
    headers: &'static [&'static [&'static str]],
    run: Run,
}

const fn operation(
    name: &'static str,
    method: &'static str,
    level: Level,
    marks: Names,
    run: Run,
) -> Operation {
    Operation { name, method, level, marks, parameters: &[], headers: &[], run }
}

const METADATA: Names = &[METADATA_PREFIX];
const BODY_CHECKSUM: Names = &[TRAILER, checksum::SDK_ALGORITHM, checksum::ALGORITHM];
const SOURCE: Names = &[copy::SOURCE, EXPECTED_SOURCE_OWNER];
const READ_HEADERS: &[Names] = &[&ON_READ, &["if-range", object::CHECKSUM_MODE]];
const READ_PARAMETERS: Names = &[
    "partNumber",
    "versionId",
    "response-cache-control",
    "response-content-disposition",
    "response-content-encoding",
    "response-content-language",
    "response-content-type",
    "response-expires",
];

/// The first match wins.
static OPERATIONS: [Operation; 23] = [
    operation("GetObjectTagging", "GET", Object, &["tagging"], |call| Box::pin(object::tagging(call)))
        .parameters(&["versionId"]),
    operation("ListParts", "GET", Object, &["uploadId"], |call| Box::pin(multipart::list_parts(call)))
        .parameters(&["max-parts", "part-number-marker"]),
    operation("GetObject", "GET", Object, &[], |call| Box::pin(object::get(call)))
        .parameters(READ_PARAMETERS)
        .headers(READ_HEADERS),
    operation("HeadObject", "HEAD", Object, &[], |call| Box::pin(object::get(call)))
        .parameters(READ_PARAMETERS)
        .headers(READ_HEADERS),
    operation("UploadPart", "PUT", Object, &["uploadId"], |call| Box::pin(multipart::upload_part(call)))
        .parameters(&["partNumber"])
        .headers(&[&checksum::HEADERS, BODY_CHECKSUM, &[checksum::TYPE]]),
    operation("UploadPartCopy", "PUT", Object, &["uploadId"], |call| Box::pin(copy::part(call)))
        .parameters(&["partNumber"])
        .headers(&[SOURCE, &ON_SOURCE, &[copy::RANGE]]),
    operation("PutObject", "PUT", Object, &[], |call| Box::pin(object::put(call))).headers(&[
        METADATA,
        &checksum::HEADERS,
        BODY_CHECKSUM,
        &ON_WRITE,
    ]),
    operation("CopyObject", "PUT", Object, &[], |call| Box::pin(copy::object(call))).headers(&[
        SOURCE,
        METADATA,
        &ON_SOURCE,
        &ON_WRITE,
        &[copy::DIRECTIVE, checksum::ALGORITHM],
    ]),
    operation("AbortMultipartUpload", "DELETE", Object, &["uploadId"], |call| {
        Box::pin(multipart::abort(call))
    }),
    operation("DeleteObject", "DELETE", Object, &[], |call| Box::pin(delete::object(call)))
        .parameters(&["versionId"])
        .headers(&[&["if-match"]]),
    operation("CreateMultipartUpload", "POST", Object, &["uploads"], |call| {
        Box::pin(multipart::create(call))
    })
    .headers(&[METADATA, &[checksum::ALGORITHM, checksum::TYPE]]),
    operation("CompleteMultipartUpload", "POST", Object, &["uploadId"], |call| {
        Box::pin(multipart::complete(call))
    })
    .headers(&[&checksum::HEADERS, &ON_WRITE, &[checksum::TYPE, multipart::OBJECT_SIZE]]),
    operation("ListObjectsV2", "GET", Bucket, &["list-type"], |call| Box::pin(list::objects_v2(call)))
        .parameters(&[
            "prefix",
            "delimiter",
            "encoding-type",
            "max-keys",
            "continuation-token",
            "start-after",
            "fetch-owner",
        ]),
    operation("ListObjectVersions", "GET", Bucket, &["versions"], |call| Box::pin(list::versions(call)))
        .parameters(&["prefix", "delimiter", "encoding-type", "max-keys", "key-marker", "version-id-marker"]),
    operation("ListMultipartUploads", "GET", Bucket, &["uploads"], |call| Box::pin(list::uploads(call)))
        .parameters(&[
            "prefix",
            "delimiter",
            "encoding-type",
            "max-uploads",
            "key-marker",
            "upload-id-marker",
        ]),
    operation("GetBucketLocation", "GET", Bucket, &["location"], |call| Box::pin(bucket::location(call))),
    operation("GetBucketVersioning", "GET", Bucket, &["versioning"], |call| {
        Box::pin(bucket::versioning(call))
    }),
    operation("ListObjects", "GET", Bucket, &[], |call| Box::pin(list::objects_v1(call))).parameters(&[
        "prefix",
        "delimiter",
        "encoding-type",
        "max-keys",
        "marker",
    ]),
    operation("DeleteObjects", "POST", Bucket, &["delete"], |call| Box::pin(delete::objects(call)))
        .headers(&[&checksum::HEADERS, BODY_CHECKSUM]),
    operation("HeadBucket", "HEAD", Bucket, &[], |call| Box::pin(bucket::head(call))),
    operation("CreateBucket", "PUT", Bucket, &[], |call| Box::pin(bucket::create(call)))
        .headers(&[&checksum::HEADERS, BODY_CHECKSUM]),
    operation("DeleteBucket", "DELETE", Bucket, &[], |call| Box::pin(bucket::delete(call))),
    operation("ListBuckets", "GET", Service, &[], |call| Box::pin(bucket::list(call))).parameters(&[
        "prefix",
        "max-buckets",
        "continuation-token",
        "bucket-region",
    ]),
];

impl Operation {
    const fn parameters(self, parameters: Names) -> Self {
        Self { parameters, ..self }
    }

    const fn headers(self, headers: &'static [Names]) -> Self {
        Self { headers, ..self }
    }

    pub fn find(head: &Head) -> Result<&'static Self> {
        if ![Method::GET, Method::HEAD, Method::PUT, Method::POST, Method::DELETE].contains(&head.method) {
            return Err(error!(MethodNotAllowed, "S3 has no such method."));
        }
        let copies = head.method == Method::PUT && head.headers.contains_key(copy::SOURCE);
        let found = OPERATIONS.iter().find(|operation| {
            operation.level == head.level()
                && operation.method == head.method
                && operation.marks.iter().all(|mark| head.parameter(mark).is_some())
                && operation.headers.first().is_some_and(|first| *first == SOURCE) == copies
        });
        let operation = found.ok_or_else(|| error!(NotImplemented, "This operation is not implemented."))?;
        // Some SDKs add `x-id` to name the operation that they mean.
        let known = |name: &str| {
            [operation.marks, operation.parameters, &["x-id"]].iter().any(|all| all.contains(&name))
        };
        match head.parameters.iter().find(|(name, _)| !known(name)) {
            Some((name, _)) => Err(error!(NotImplemented, "The parameter {name:?} is not implemented here.")),
            None => Ok(operation),
        }
    }

    pub async fn run(&self, call: Call<'_>) -> Result<Response> {
        unbuilt::check_headers(&call.head, self.headers)?;
        unbuilt::check_version_id(call.head.parameter("versionId"))?;
        (self.run)(call).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(line: &str, headers: &[(&str, &str)]) -> String {
        let head = Head::of(line, headers).unwrap();
        let found = Operation::find(&head)
            .and_then(|found| unbuilt::check_headers(&head, found.headers).map(|()| found));
        found.map_or_else(|error| error.code().into(), |operation| operation.name.into())
    }

    #[test]
    fn an_unknown_subresource_is_never_taken_for_the_plain_operation() {
        for line in
            ["DELETE /bucket?cors", "PUT /bucket?new", "PUT /bucket/key?acl", "PUT /bucket/key?partNumber=1"]
        {
            assert_eq!(route(line, &[]), "NotImplemented", "{line}");
        }
        assert_eq!(route("DELETE /bucket?x-id=DeleteBucket", &[]), "DeleteBucket");
    }

    #[test]
    fn a_header_passes_if_it_is_understood_or_true_anyway() {
        for (name, value, outcome) in [
            ("x-amz-meta-a", "b", "PutObject"),
            ("x-amz-acl", "private", "PutObject"),
            ("x-amz-copy-source", "bucket/other", "CopyObject"),
            ("x-amz-acl", "public-read", "NotImplemented"),
            ("x-amz-server-side-encryption", "AES256", "NotImplemented"),
            ("if-unmodified-since", "x", "NotImplemented"),
            ("content-range", "bytes 0-1/9", "NotImplemented"),
        ] {
            assert_eq!(route("PUT /bucket/key", &[(name, value)]), outcome, "{name}");
        }
    }
}
