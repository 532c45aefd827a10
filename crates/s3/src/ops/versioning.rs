//! A bucket's versioning.

use http::StatusCode;
use onefold_objects::Versioning;
use s3s::dto::VersioningConfiguration;

use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::error::{Result, error};
use crate::head::Level::Bucket;
use crate::operation::{Action, Operation, operation};
use crate::response::{Response, empty};
use crate::xml::{self, Xml};

pub const OPERATIONS: &[Operation] = &[
    operation("GetBucketVersioning", "GET", Bucket, &["versioning"], Action::GetBucketVersioning, |call| {
        Box::pin(get(call))
    }),
    operation("PutBucketVersioning", "PUT", Bucket, &["versioning"], Action::PutBucketVersioning, |call| {
        Box::pin(put(call))
    })
    .headers(&[&checksum::HEADERS, checksum::OF_BODY]),
];

async fn get(call: Call<'_>) -> Result<Response> {
    let bucket = call.current_bucket().await?;
    Ok(Xml::document("VersioningConfiguration", |xml| match bucket.versioning {
        Versioning::Off => {}
        Versioning::Enabled => xml.text("Status", "Enabled"),
        Versioning::Suspended => xml.text("Status", "Suspended"),
    }))
}

async fn put(mut call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket()?;
    let document = call.document(&Declared::new(&call.head)?).await?;
    let VersioningConfiguration { mfa_delete, status } = xml::parse(&document)?;
    match mfa_delete.as_ref().map(|it| it.as_str()) {
        None | Some("Disabled") => {}
        Some("Enabled") => return Err(error!(NotImplemented, "MFA delete is not implemented.")),
        Some(_) => return Err(error!(MalformedXML, "MfaDelete is Enabled or Disabled.")),
    }
    let versioning = match status.as_ref().map(|it| it.as_str()) {
        Some("Enabled") => Versioning::Enabled,
        Some("Suspended") => Versioning::Suspended,
        Some(_) => return Err(error!(MalformedXML, "Status is Enabled or Suspended.")),
        None => return Err(error!(IllegalVersioningConfigurationException, "The Status is missing.")),
    };
    call.objects.configure_bucket(&bucket, |bucket| bucket.set_versioning(versioning)).await?;
    Ok(empty(StatusCode::OK))
}
