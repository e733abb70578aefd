//! `http`

use crate::plan::{Http, without_credentials};
use crate::run::Stop;
use crate::run::interpreter::Run;

impl Run<'_> {
    pub async fn http(&self, http: &Http) -> Result<(), Stop> {
        self.see_writes(http.body.iter().flat_map(|body| body.terms()))
            .await?;
        let body = http.payload(self.observer.edit().at())?;
        let connection = self.connect(&http.endpoint)?;
        let title = format!("http {} {}", http.method, connection.place());
        let replies = self
            .showing(&title, String::new, connection.request(&http.method, body))
            .await;
        for warning in connection.take_warnings() {
            self.context.recorder.warn_in_phase(warning);
        }
        let wanted: Vec<_> = http.statuses.iter().map(u16::to_string).collect();
        let is_wanted = |status: &u16| {
            http.statuses.contains(status) || wanted.is_empty() && (200..300).contains(status)
        };
        let mut replies = replies.map_err(Stop::broken)?.into_iter();
        let Some((status, reply)) = replies.find(|reply| !is_wanted(&reply.0)) else {
            return Ok(());
        };
        let wanted = if wanted.is_empty() {
            "2xx".into()
        } else {
            wanted.join(" or ")
        };
        // A server may echo the request's address.
        let reply = self
            .context
            .plan
            .secrets
            .hide(&String::from_utf8_lossy(&reply));
        let reply = without_credentials(&reply);
        Err(Stop::Failed(format!(
            "expected status {wanted}, got {status}: {}",
            reply[..reply.floor_char_boundary(200)].trim()
        )))
    }
}
