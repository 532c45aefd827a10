//! A bucket's default encryption.

use http::StatusCode;
use onefold_objects::{DefaultEncryption, Method};
use s3s::dto::ServerSideEncryptionConfiguration;

use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::encryption::{MANAGED, NAMED, method};
use crate::error::{Error, Result, error};
use crate::head::Level;
use crate::operation::Action::{GetEncryptionConfiguration, PutEncryptionConfiguration};
use crate::operation::{Names, Operation, operation};
use crate::response::{Response, empty};
use crate::xml::{self, Xml};

const MARKS: Names = &["encryption"];

pub const OPERATIONS: &[Operation] = &[
    operation("GetBucketEncryption", "GET", Level::Bucket, MARKS, GetEncryptionConfiguration, |call| {
        Box::pin(get(call))
    }),
    operation("PutBucketEncryption", "PUT", Level::Bucket, MARKS, PutEncryptionConfiguration, |call| {
        Box::pin(put(call))
    })
    .headers(&[&checksum::HEADERS, checksum::OF_BODY]),
    operation("DeleteBucketEncryption", "DELETE", Level::Bucket, MARKS, PutEncryptionConfiguration, |call| {
        Box::pin(delete(call))
    }),
];

async fn get(call: Call<'_>) -> Result<Response> {
    let bucket = call.current_bucket().await?;
    let Some(DefaultEncryption { method, bucket_key }) = &bucket.encryption else {
        let (code, message) =
            ("ServerSideEncryptionConfigurationNotFoundError", "The bucket has no default encryption.");
        return Err(Error::custom(code, StatusCode::NOT_FOUND, message));
    };
    Ok(Xml::document("ServerSideEncryptionConfiguration", |xml| {
        xml.element("Rule", |xml| {
            xml.element("ApplyServerSideEncryptionByDefault", |xml| {
                xml.text("SSEAlgorithm", if *method == Method::Managed { MANAGED } else { NAMED });
                if let Method::Named(Some(name)) = method {
                    xml.text("KMSMasterKeyID", name);
                }
            });
            xml.value("BucketKeyEnabled", bucket_key);
        });
    }))
}

async fn put(mut call: Call<'_>) -> Result<Response> {
    let bucket = call.current_bucket().await?;
    let document = call.document(&Declared::new(&call.head)?).await?;
    let rules = xml::parse::<ServerSideEncryptionConfiguration>(&document)?.rules;
    let [rule] = &rules[..] else { return Err(error!(MalformedXML, "There must be exactly one rule.")) };
    let Some(default) = &rule.apply_server_side_encryption_by_default else {
        return Err(error!(MalformedXML, "The rule needs ApplyServerSideEncryptionByDefault."));
    };
    let key = default.kms_master_key_id.as_deref().filter(|key| !key.is_empty());
    let method = method(default.sse_algorithm.as_str(), key)?;
    let default = DefaultEncryption { method, bucket_key: rule.bucket_key_enabled == Some(true) };
    call.objects.set_default_encryption(&bucket, Some(default)).await?;
    Ok(empty(StatusCode::OK))
}

async fn delete(call: Call<'_>) -> Result<Response> {
    call.objects.set_default_encryption(&*call.current_bucket().await?, None).await?;
    Ok(empty(StatusCode::NO_CONTENT))
}
