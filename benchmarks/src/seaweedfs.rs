//! The small-file load for SeaweedFS, over kept-alive HTTP connections.

use anyhow::{Result, ensure};

use crate::{AT_ONCE, on_threads, small_contents, timed};

pub async fn small(address: &str, count: usize) -> Result<()> {
    let folder = rand::random::<u32>();
    let url = |number: usize| format!("http://{address}/{folder}/{}/{number}", number % 200);
    let write = |agent: &ureq::Agent, number| {
        Ok(agent
            .put(url(number))
            .send(&small_contents(number))?
            .body_mut()
            .read_to_vec()
            .map(drop)?)
    };
    timed("write", async { for_each(count, write) }).await?;
    let read = |agent: &ureq::Agent, number| {
        ensure!(
            agent.get(url(number)).call()?.body_mut().read_to_vec()? == small_contents(number),
            "file {number} is wrong"
        );
        Ok(())
    };
    timed("read", async { for_each(count, read) }).await
}

fn for_each(count: usize, step: impl Fn(&ureq::Agent, usize) -> Result<()> + Sync) -> Result<()> {
    on_threads(AT_ONCE, |first| {
        let agent = ureq::Agent::config_builder().proxy(None).build().into();
        (first..count).step_by(AT_ONCE).try_for_each(|number| step(&agent, number))
    })
}
