//! Turns kube's errors into messages. Some of them quote credentials, which must not be shown.

use kube::{client::AuthError, config::KubeconfigError};

/// An error response, with its HTTP status.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Refusal(pub u16, pub String);

/// The HTTP status, if the API server answered.
pub fn code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.0)
}

/// The YAML parser quotes the lines around a mistake.
pub fn of_kubeconfig(error: KubeconfigError) -> String {
    let KubeconfigError::Parse(error) = error else { return error.to_string() };
    match error.location() {
        Some(at) => format!("it is not valid at line {}, column {}", at.line(), at.column()),
        None => "it is not valid".into(),
    }
}

pub fn of_client(error: kube::Error) -> String {
    if let kube::Error::ProxyProtocolUnsupported { .. } = error {
        return "the proxy's URL must start with http://, https:// or socks5://".into();
    }
    let error = anyhow::Error::from(error);
    match error.chain().find_map(|it| it.downcast_ref::<AuthError>()) {
        Some(AuthError::AuthExecRun { cmd, out }) => {
            let stderr = String::from_utf8_lossy(&out.stderr);
            format!("the credential plugin {cmd} ended with {}\n{stderr}", out.status).trim_end().into()
        }
        Some(AuthError::AuthExecParse(_)) => "the credential plugin printed no valid ExecCredential".into(),
        Some(other) => other.to_string(),
        None => error.root_cause().to_string(),
    }
}
