//! Veeam's Smart Object Storage API: two files that every bucket seems to hold, which say what the store is and
//! how much room it has.
//!
//! They are made only when their keys hold nothing, so they hide no object and cost other reads nothing.

use std::sync::Arc;

use futures::future::BoxFuture;
use md5::{Digest, Md5};
use onefold_objects::{Bucket, ETag, Error, Object, Refusal, Space};

use crate::call::Call;
use crate::error::Result;
use crate::xml::Xml;

const FOLDER: &[u8] = b".system-d26a9498-cb7c-4a87-a44a-8ae204f5ba6c/";

/// Measures the whole cluster.
pub type Gauge = Arc<dyn Fn() -> BoxFuture<'static, Space> + Send + Sync>;

pub enum File {
    System,
    Capacity,
}

impl File {
    /// The file that stands in where a read has failed with `error`. Only the bucket's owner is shown one.
    pub fn in_place_of(error: &Error, call: &Call<'_>, bucket: &Bucket) -> Option<Self> {
        let file = match call.head.key.strip_prefix(FOLDER)? {
            b"system.xml" => Self::System,
            b"capacity.xml" => Self::Capacity,
            _ => return None,
        };
        let is_missing = matches!(error, Error::Refused(Refusal::NoSuchKey | Refusal::Deleted(_)));
        (is_missing && call.petition.account()?.id == bucket.owner).then_some(file)
    }

    pub async fn make(self, call: &Call<'_>, bucket: &Bucket) -> Result<(Object, Vec<u8>)> {
        let bytes = match self {
            // The quotes are part of the protocol.
            Self::System => Xml::file("SystemInfo", |xml| {
                xml.text("ProtocolVersion", "\"1.0\"");
                xml.text("ModelName", concat!("\"Onefold ", env!("CARGO_PKG_VERSION"), "\""));
                xml.element("ProtocolCapabilities", |xml| {
                    xml.value("CapacityInfo", true);
                    xml.value("UploadSessions", false);
                    xml.value("IAMSTS", false);
                });
            }),
            Self::Capacity => {
                let space = call.objects.space_for(bucket, (call.gauge)().await).await?;
                Xml::file("CapacityInfo", |xml| {
                    xml.value("Capacity", space.capacity);
                    xml.value("Available", space.available);
                    xml.value("Used", space.used);
                })
            }
        };
        let mut object =
            call.objects.stand_in(bucket, bytes.len() as u64, ETag::whole(Md5::digest(&bytes).into()));
        object.details.description.attributes.push(("content-type".into(), "application/xml".into()));
        Ok((object, bytes))
    }
}
