//! Kubernetes' rules for names. Checked names are also safe in URLs and field selectors.

/// A namespace's name.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_dns_subdomain(text)
}

/// Most objects' names, a Node's among them.
pub fn is_dns_subdomain(text: &str) -> bool {
    let lower_case = !text.contains(|c: char| c.is_ascii_uppercase());
    text.len() <= 253 && lower_case && text.split('.').all(|part| is_word(part, "-"))
}

/// A taint's or label's key: `[PREFIX/]NAME`.
pub fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(p, name)| (Some(p), name));
    prefix.is_none_or(is_dns_subdomain) && name.len() <= 63 && is_word(name, "-_.")
}

/// Letters and digits, with `punctuation` allowed between them.
fn is_word(text: &str, punctuation: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || punctuation.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_api_servers_rules() {
        assert!(is_dns_subdomain("ip-10-0-0-1.ec2.internal") && !is_dns_label("a.b"));
        for name in ["", "Node", "a..b", "-a", "a,b=c", "a/b", "a b", "é", &"a".repeat(254)] {
            assert!(!is_dns_subdomain(name), "{name}");
        }
        assert!(is_qualified_name("example.com/Not_ready.1") && is_qualified_name("a"));
        for key in ["", "/a", "a/", "a/b/c", "Example.com/a", "a=b", "a-", &"a".repeat(64)] {
            assert!(!is_qualified_name(key), "{key}");
        }
    }
}
