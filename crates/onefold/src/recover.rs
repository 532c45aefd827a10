//! `onefold recover`: what it found, and what the operator is to do next.

use std::io::Write;

use anyhow::Result;
use onefold_env::Env;
use onefold_node::Remains;
use onefold_nodectl::disks::DiskSetting;

pub async fn recover(disks: &[DiskSetting]) -> Result<()> {
    let remains = onefold_node::recover(crate::serve::drives(disks)?, &Env::system()).await?;
    Ok(std::io::stdout().write_all(describe(&remains).as_bytes())?)
}

fn describe(remains: &Remains) -> String {
    let Remains { cluster, name, state, found, missing, others, is_needed } = remains;
    let other = |(name, votes): &(String, bool)| format!("{name}{}", if *votes { " (voter)" } else { "" });
    let others: Vec<String> = others.iter().map(other).collect();
    let mut text = format!("Node     {name} of cluster {cluster}, at state {state}\n");
    for (heading, names) in [("Disks", found), ("Missing", missing), ("Others", &others)] {
        text.extend((!names.is_empty()).then(|| format!("{heading:<9}{}\n", names.join(", "))));
    }
    if !is_needed {
        return text + "\nThis node can start as it is. Nothing was changed.\n";
    }

    let is_alone = others.is_empty();
    text += if is_alone {
        "\nAt its next start this node goes on from these disks. What only the missing ones knew is given up.\n"
    } else {
        "\nAt its next start this node becomes the only voter, with the newest state that any survivor holds.\n\
         If a majority of the voters answers after all, nothing changes.\n"
    };
    let steps = [
        (!is_alone).then_some("Start every other node that survives."),
        Some("Start this node with its usual command line."),
        (!is_alone).then_some("Replace each dead node, or run `nodectl node remove --force NAME` for it."),
        (!missing.is_empty())
            .then_some("Replace each dead disk, or run `nodectl disk remove --force PATH` for it."),
        Some("Run `nodectl verify` to see what is lost, and `nodectl accept-loss` to go on without it."),
    ];
    text += "\n";
    text.extend((1..).zip(steps.into_iter().flatten()).map(|(number, step)| format!("{number}. {step}\n")));
    text
}
