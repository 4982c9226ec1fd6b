//! Label selectors.

use std::collections::BTreeSet;

use kube::core::{Expression, Selector};

use super::is_qualified_name;

/// kubectl's syntax. An empty selector is refused, since it would exclude every pod.
pub fn parse_selector(text: &str) -> Result<Selector, String> {
    let mut in_set = false;
    let terms = text.split(|letter| {
        in_set = (in_set || letter == '(') && letter != ')';
        letter == ',' && !in_set
    });
    let parse = |term: &str| {
        expression(term.trim()).ok_or_else(|| {
            format!("{term:?} is none of key, !key, key=value, key!=value, key in (a,b), key notin (a,b)")
        })
    };
    terms.map(parse).collect()
}

fn expression(term: &str) -> Option<Expression> {
    let key = |text: &str| Some(text.trim().to_owned()).filter(|key| is_qualified_name(key));
    let value = |text: &str| {
        let is_value = |it: &String| it.is_empty() || (!it.contains('/') && is_qualified_name(it));
        Some(text.trim().to_owned()).filter(is_value)
    };
    if let Some((head, values)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let values: BTreeSet<_> = values.split(',').map(value).collect::<Option<_>>()?;
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Some(Expression::In(key(name)?, values)),
            [name, "notin"] => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, text)) = term.split_once("!=") {
        return Some(Expression::NotEqual(key(name)?, value(text)?));
    }
    if let Some((name, text)) = term.split_once("==").or_else(|| term.split_once('=')) {
        return Some(Expression::Equal(key(name)?, value(text)?));
    }
    match term.strip_prefix('!') {
        Some(name) => key(name).map(Expression::DoesNotExist),
        None => key(term).map(Expression::Exists),
    }
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn selectors_match_as_in_kubectl() {
        let labels = [("app", "db"), ("example.com/tier", "a")].map(|(k, v)| (k.into(), v.into()));
        let matches = |text| parse_selector(text).unwrap().matches(&labels.clone().into());
        for text in
            ["app", "!web", "app=db", "app == db", "web!=x", "example.com/tier in (a, b),app"]
        {
            assert!(matches(text), "{text}");
        }
        for text in ["web", "!app", "app=", "app!=db", "app notin (db,x)", "app=db,web"] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn what_is_no_selector_is_refused() {
        for text in ["", "app=db,", "app in (a", "app in a", "a b", "app=a/b", "app=(x)", "=x"] {
            assert!(parse_selector(text).unwrap_err().contains("key=value"), "{text}");
        }
    }
}
