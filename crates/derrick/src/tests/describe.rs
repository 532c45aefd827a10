use super::GB;
use crate::{Description, DescriptionError, Survives};

fn describe(count: usize, disks: &str) -> Description {
    toml::from_str(&format!(
        "survive = 2\nused = '12 GB'\n[[node]]\nname = 'a'\ncount = {count}\ndisks = [{disks}]"
    ))
    .unwrap()
}

#[test]
fn a_report_gives_capacity_resilience_and_what_would_move() {
    let earlier = describe(15, "'4GB'").report(None).unwrap();
    let report = describe(16, "'4 GB'").report(Some(&earlier)).unwrap();
    assert_eq!((report.raw, report.assessment.capacity), (64 * GB, 64 * GB * 10 / 12));
    assert_eq!(report.survives, Survives { nodes: 2, disks: 2 });
    assert_eq!(report.movement.unwrap().bytes, 12 * GB * 12 / 10 / 16);
    assert_eq!(report.disks[15].node, "a-16");
}

#[test]
fn mistakes_are_refused() {
    assert_eq!(describe(1, "").report(None), Err(DescriptionError::NoDisks));
    assert_eq!(describe(1, "0").report(None), Err(DescriptionError::EmptyDisk("a-1".into())));
    assert_eq!(describe(1 << 40, "'1TB'").report(None), Err(DescriptionError::TooManyDisks));
    let node = "[[node]]\nname = 'a'\ndisks = ['1TiB']\n";
    let twice: Description = toml::from_str(&format!("survive = 1\n{node}{node}")).unwrap();
    assert_eq!(twice.report(None), Err(DescriptionError::SameName("a".into())));
    for text in [format!("survive = 1\n{node}rak = 'x'"), format!("survive = 1\nracks = 'apart'\n{node}")] {
        assert!(toml::from_str::<Description>(&text).is_err());
    }
}
