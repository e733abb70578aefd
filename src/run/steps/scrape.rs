//! `scrape`

use crate::run::Stop;
use crate::run::interpreter::Run;

impl Run<'_> {
    pub async fn scrape(&self, source: usize, since: &str) -> Result<(), Stop> {
        let name = &self.context.plan.sources[source].name;
        let source = self.sources[source]
            .as_ref()
            .ok_or_else(|| Stop::broken("the source is off"))?;
        let title = format!("scrape {name}");
        let closed = self.showing(&title, String::new, source.close(since)).await;
        let (reduced, window) = closed.map_err(Stop::broken)?;
        self.context.recorder.window(name, reduced, window);
        self.observer.change(|_| ());
        Ok(())
    }
}
