//! Generates the gRPC messages, clients and servers from `proto/`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const FOLDER: &str = "../../proto";
    println!("cargo::rerun-if-changed={FOLDER}");
    let files = protox::compile(["node.proto", "disks.proto", "dedup.proto"], [FOLDER])?;
    tonic_prost_build::configure().build_transport(false).bytes(".").compile_fds(files)?;
    Ok(())
}
