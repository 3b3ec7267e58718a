use anyhow::{Context as _, Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Action, Context};
use crate::grant::Effect;
use crate::orchestrator::checks;
use crate::ports::{Detail, Proposal, Retention};
use crate::protocol::CheckStatus;

/// Run the project's checks, such as its tests, in a sandbox, on the files as they are now. Use it before you call work
/// done, yours or another agent's. The person must have trusted the repository.
#[derive(Deserialize, JsonSchema)]
pub struct RunChecks {
    /// A folder of the checkout. The working directory by default.
    cwd: Option<String>,
    /// Only the checks whose command contains one of these words.
    #[serde(default)]
    only: Vec<String>,
}

impl Action for RunChecks {
    const NAME: &str = "run_checks";
    const IS_SPARE: bool = true;
    // The person allowed these very commands by trusting the repository.
    const EFFECT: Effect = Effect::Reads;
    const RETENTION: Retention = Retention::Ends;

    fn propose(self, context: &Context) -> Result<Proposal> {
        let dir = context.resolve(self.cwd.as_deref().unwrap_or("."))?;
        let summary = format!("Run the checks in {}", context.config.caller.short_path(&dir));
        Ok(Proposal { summary, detail: Detail::Text(checks::commands(&context.config, &dir)?.join("\n")) })
    }

    async fn run(self, context: Context) -> Result<String> {
        let dir = context.resolve(self.cwd.as_deref().unwrap_or("."))?;
        let report =
            checks::run_within(&context.config, &dir, &context.grant, &self.only).await?.with_context(|| {
                format!(
                    "{} has no checks. In a git checkout, the person sets some with `lisa checks --set`.",
                    dir.display()
                )
            })?;
        let text = format!("Checks: {} ({}).\n{}", report.status, report.reason, report.output);
        if report.status == CheckStatus::Passed { Ok(text.trim_end().into()) } else { bail!(text) }
    }
}
