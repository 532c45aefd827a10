//! Whole policies, read and judged.

use proptest::prelude::*;

use crate::Truth::{Maybe, No, Yes};
use crate::*;

/// Single quotes stand for double ones.
fn parse(statements: &str) -> Result<Policy, Malformed> {
    let text = format!("{{'Version': '2012-10-17', 'Statement': [{statements}]}}");
    Policy::parse(&text.replace('\'', "\""), Holder::Bucket("b"))
}

const OPEN: &str = "'Effect': 'Allow', 'Principal': '*', 'Action': 's3:*', 'Resource': 'arn:aws:s3:::b/*'";

fn on_condition(condition: &str) -> Result<Policy, Malformed> {
    parse(&format!("{{{OPEN}, 'Condition': {{{condition}}}}}"))
}

fn outcome(policy: &Policy, facts: &dyn Fn(&Key) -> Fact) -> Truth {
    policy
        .judge(&Request { account: None, action: Action::GetObject, resource: Some("b/k"), facts })
        .outcome()
}

#[test]
fn a_statement_applies_by_principal_action_and_resource_and_a_denial_wins() {
    let policy = parse(
        "{'Effect': 'Allow', 'Principal': {'AWS': ['000000000002', 'arn:aws:iam::000000000003:root']},
          'NotAction': 'S3:delete*', 'Resource': ['arn:aws:s3:::b', 'arn:aws:s3:::b/*.ta?']},
         {'Effect': 'Deny', 'NotPrincipal': {'CanonicalUser': '000000000002'},
          'Action': 's3:PutObject', 'NotResource': 'arn:aws:s3:::b/in/*'}",
    )
    .unwrap();
    assert_eq!(Vec::from_iter(policy.accounts()), [2, 3, 2]);
    for (account, action, resource, expected) in [
        (Some(2), Action::ListBucket, Some("b"), Yes),
        (Some(3), Action::GetObject, Some("b/x/y.tar"), Yes),
        (Some(3), Action::GetObject, Some("b/x/y.TAR"), No),
        (Some(4), Action::GetObject, Some("b/y.tar"), No),
        (None, Action::GetObject, Some("b/y.tar"), No),
        (Some(2), Action::DeleteObject, Some("b/y.tar"), No),
        (Some(2), Action::PutObject, Some("b/y.tar"), Yes),
        (Some(3), Action::PutObject, Some("b/y.tar"), No),
        (Some(3), Action::PutObject, Some("b/in/y.tar"), Yes),
        (Some(3), Action::PutObject, None, Maybe),
        (Some(3), Action::DeleteObject, None, No),
    ] {
        let verdict = policy.judge(&Request { account, action, resource, facts: &|_| None });
        assert_eq!(verdict.outcome(), expected, "{account:?} {action:?} {resource:?}");
    }
}

#[test]
fn each_operator_compares_as_aws_documents() {
    type Requests = &'static [&'static [&'static str]];
    let cases: [(&str, Requests, Requests); 22] = [
        ("'StringEquals': {'s3:prefix': ['a*', 'b']}", &[&["a*"], &["b"]], &[&["ax"], &["B"], &[]]),
        ("'StringNotEquals': {'s3:prefix': ['a', 'b']}", &[&["c"], &[]], &[&["a"], &["b"]]),
        ("'StringEqualsIgnoreCase': {'AWS:REFERER': 'É'}", &[&["é"]], &[&["e"], &[]]),
        ("'StringNotEqualsIgnoreCase': {'aws:Referer': 'a'}", &[&["b"]], &[&["A"]]),
        ("'StringLike': {'s3:prefix': 'a/*'}", &[&["a/"], &["a/b/c"]], &[&["a"], &[]]),
        ("'StringNotLike': {'s3:prefix': 'a/*'}", &[&["a"], &[]], &[&["a/b"]]),
        ("'StringLikeIfExists': {'s3:prefix': 'a/*'}", &[&["a/b"], &[]], &[&["b"]]),
        ("'ArnEquals': {'aws:PrincipalArn': 'arn:*:root'}", &[&["arn:aws:iam::1:root"]], &[&["root"]]),
        ("'NumericLessThan': {'s3:max-keys': 10}", &[&["9"]], &[&["10"], &["x"], &["NaN"], &[]]),
        ("'NumericGreaterThanEquals': {'s3:max-keys': '10'}", &[&["10"], &["100"]], &[&["9"]]),
        ("'NumericNotEquals': {'s3:max-keys': [1, 2]}", &[&["3"], &[]], &[&["02"]]),
        ("'DateGreaterThan': {'aws:CurrentTime': '1970-01-02'}", &[&["86401"]], &[&["86400"]]),
        ("'DateLessThanEquals': {'aws:EpochTime': '1970-01-01T02:00:00+01:00'}", &[&["3600"]], &[&["3601"]]),
        ("'Bool': {'aws:SecureTransport': false}", &[&["false"]], &[&["true"]]),
        (
            "'IpAddress': {'aws:SourceIp': '10.1.0.0/16'}",
            &[&["10.1.2.3"], &["::ffff:10.1.0.0"]],
            &[&["10.2.0.0"]],
        ),
        (
            "'NotIpAddress': {'aws:SourceIp': ['::/0', '10.0.0.1']}",
            &[&["10.0.0.2"]],
            &[&["::1"], &["10.0.0.1"]],
        ),
        ("'Null': {'s3:x-amz-acl': 'true'}", &[&[]], &[&[""]]),
        ("'Null': {'s3:x-amz-acl': 'false'}", &[&["private"]], &[&[]]),
        (
            "'ForAllValues:StringEquals': {'s3:RequestObjectTagKeys': ['a', 'b']}",
            &[&["a"], &[]],
            &[&["a", "c"]],
        ),
        ("'ForAnyValue:StringEquals': {'s3:RequestObjectTagKeys': 'a'}", &[&["c", "a"]], &[&["c"], &[]]),
        ("'ForAnyValue:StringNotLike': {'s3:RequestObjectTagKeys': 'a*'}", &[&["a", "c"]], &[&["a"], &[]]),
        ("'StringLike': {'s3:prefix': 'a*', 's3:delimiter': '*b'}", &[&["ab"]], &[&["a"], &["b"]]),
    ];
    for (condition, passing, failing) in cases {
        let policy = on_condition(condition).unwrap();
        for (requests, expected) in [(passing, Yes), (failing, No)] {
            for values in requests {
                let facts = |_: &Key| Some(values.iter().map(|&value| value.into()).collect());
                assert_eq!(outcome(&policy, &facts), expected, "{condition} on {values:?}");
            }
        }
        assert_eq!(outcome(&policy, &|_| None), Maybe);
    }
}

#[test]
fn what_is_unknown_or_would_have_no_effect_is_refused() {
    for (condition, why) in [
        ("'StringSounds': {'s3:prefix': 'a'}", "operator"),
        ("'ForSomeValues:StringLike': {'s3:prefix': 'a'}", "operator"),
        ("'NullIfExists': {'s3:prefix': true}", "operator"),
        ("'NumericLike': {'s3:max-keys': 1}", "operator"),
        ("'StringSounds': {}", "no key"),
        ("'StringEquals': {'aws:SourceVpc': 'a'}", "key"),
        ("'StringEquals': {'s3:ExistingObjectTag/': 'a'}", "key"),
        ("'StringEquals': {'aws:SourceIp': '10.0.0.0/8'}", "cannot compare"),
        ("'StringEquals': {'s3:prefix': []}", "empty"),
        ("'StringEquals': {'s3:prefix': null}", "JSON"),
        ("'StringLike': {'s3:prefix': '${aws:username}/*'}", "variable"),
        ("'IpAddress': {'aws:SourceIp': '10.0.0.0/33'}", "addresses"),
        ("'DateEquals': {'aws:CurrentTime': 'noon'}", "date"),
        ("'Bool': {'aws:SecureTransport': 'yes'}", "true or false"),
        ("'Null': {'s3:prefix': true}, 'Null': {'s3:delimiter': true}", "twice"),
    ] {
        let error = on_condition(condition).unwrap_err().to_string();
        assert!(error.contains(why), "{condition}: {error}");
    }
    let tagged = "'s3:DeleteObject', 'Condition': {'Null': {'s3:ExistingObjectTag/a': true}}";
    for (from, to, why) in [
        ("'Allow'", "'allow'", "effect"),
        ("'Allow'", "'Allow', 'Conditions': {}", "element"),
        ("'Principal': '*', ", "", "no Principal"),
        ("'Principal'", "'NotPrincipal'", "only with Deny"),
        ("'*'", "{'Service': 'logging.s3.amazonaws.com'}", "kind"),
        ("'*'", "{'AWS': 'arn:aws:iam::000000000002:user/x'}", "principal"),
        ("'*'", "{}", "empty"),
        ("'s3:*'", "'s3:GetObjects'", "action"),
        ("'s3:*'", "'s3:*', 'NotAction': 's3:GetObject'", "both"),
        ("'s3:*'", "'s3:ListBucket'", "none of its resources"),
        ("'s3:*'", tagged, "none of its statement's actions"),
        (":::b/*", ":::bb/*", "outside"),
        ("arn:aws:s3:::", "", "resource"),
    ] {
        let error = parse(&format!("{{{}}}", OPEN.replace(from, to))).unwrap_err().to_string();
        assert!(error.contains(why), "{to}: {error}");
    }
    assert!(parse("").is_err());
    assert!(parse(&format!("{{{OPEN}}}{}", " ".repeat(20 << 10))).is_err());
    assert!(Policy::parse(parse(&format!("{{{OPEN}}}")).unwrap().text(), Holder::Key).is_err());
}

#[test]
fn a_policy_is_public_unless_it_fixes_who_calls_or_from_where() {
    for (condition, is_public) in [
        ("", true),
        ("'StringEquals': {'aws:Referer': 'a'}", true),
        ("'IpAddress': {'aws:SourceIp': '10.0.0.0/8'}", false),
        ("'IpAddress': {'aws:SourceIp': ['10.0.0.0/8', '0.0.0.0/1']}", true),
        ("'NotIpAddress': {'aws:SourceIp': '10.0.0.0/8'}", true),
        ("'StringEquals': {'aws:PrincipalAccount': '000000000002'}", false),
        ("'StringEquals': {'aws:userid': 'anonymous'}", true),
        ("'StringLike': {'aws:PrincipalAccount': '0*'}", true),
        ("'StringEqualsIfExists': {'aws:PrincipalArn': 'a'}", true),
        ("'ForAllValues:StringEquals': {'aws:PrincipalArn': 'a'}", true),
    ] {
        assert_eq!(on_condition(condition).unwrap().is_public(), is_public, "{condition}");
    }
    for (from, to) in [("'*'", "{'AWS': '000000000002'}"), ("Allow", "Deny")] {
        assert!(!parse(&format!("{{{}}}", OPEN.replace(from, to))).unwrap().is_public());
    }
}

#[test]
fn the_work_of_judging_is_bounded() {
    let like = |pattern: &str, count| {
        on_condition(&format!("'StringNotLike': {{'aws:Referer': [{}]}}", vec![pattern; count].join(",")))
    };
    assert!(like("'*?b*'", 101).unwrap_err().to_string().contains("between two stars"));
    assert_eq!(like("'a*b'", 1000).unwrap().scans(), 1);
    let policy = like("'*?b*'", 100).unwrap();
    assert_eq!(policy.scans(), 101);
    for (len, expected) in [(4096, Yes), (4097, No)] {
        assert_eq!(outcome(&policy, &|_| Some(vec!["a".repeat(len)])), expected);
    }
}

proptest! {
    #[test]
    fn an_answer_given_without_a_fact_holds_whatever_the_fact_is(
        statements in prop::collection::vec((any::<[bool; 3]>(), 0..3u8), 1..5),
        values in prop::array::uniform2(prop::option::of(0..3u8)),
    ) {
        let statement = |&([allows, negated, on_prefix], value): &([bool; 3], u8)| {
            let open = if allows { OPEN.into() } else { OPEN.replace("Allow", "Deny") };
            let (not, key) = (if negated { "Not" } else { "" }, if on_prefix { "prefix" } else { "delimiter" });
            format!("{{{open}, 'Condition': {{'String{not}Equals': {{'s3:{key}': {value}}}}}}}")
        };
        let policy = parse(&Vec::from_iter(statements.iter().map(statement)).join(",")).unwrap();
        let is_prefix = |key: &Key| *key == Key::Parameter("prefix");
        let fact = |key: &Key| Some(Vec::from_iter(values[usize::from(is_prefix(key))].map(|it| it.to_string())));
        let (early, late) = (outcome(&policy, &|key| fact(key).filter(|_| is_prefix(key))), outcome(&policy, &fact));
        prop_assert!(late != Maybe && [Maybe, late].contains(&early));
    }
}
