//! Builds a tree from left to right out of entries and whole subtrees.
//!
//! Each height has a row of entries that wait for a node. A row holds under two nodes' worth, so memory
//! depends on the tree's height alone. The keys under a row all precede those of the rows beneath it.

use std::sync::Arc;

use onefold_block::{Address, BlockWriter, Result};

use super::{Entry, Node, Nodes};

/// About half a millisecond of hashing and compression.
const NODES_BETWEEN_YIELDS: usize = 8;

pub struct Builder<'a> {
    nodes: &'a Nodes,
    writer: &'a dyn BlockWriter,
    rows: Vec<Row>,
    written: usize,
}

#[derive(Default)]
struct Row {
    entries: Vec<Entry>,
    weight: usize,
}

impl Nodes {
    /// A lighter node is joined with its right neighbour.
    pub fn least_weight(&self) -> usize {
        self.node_bytes / 4
    }

    /// How much of a node at `height` the entry fills.
    pub fn weight(&self, height: usize, entry: &Entry) -> usize {
        const SHAPE: usize = 8;
        let bytes =
            SHAPE + entry.key.len() + entry.bytes.len() + entry.address.map_or(0, |_| size_of::<Address>());
        // However long the keys, an inner node must have two children, or the tree would grow without end.
        if height == 0 { bytes } else { bytes.min(self.least_weight() / 2) }
    }
}

impl<'a> Builder<'a> {
    pub fn new(nodes: &'a Nodes, writer: &'a dyn BlockWriter) -> Self {
        Self { nodes, writer, rows: Vec::new(), written: 0 }
    }

    /// Adds an entry for a node at `height`. The rows beneath must be empty.
    pub async fn push(&mut self, height: usize, entry: Entry) -> Result<()> {
        self.add(height, entry);
        self.relieve(height).await
    }

    /// Reuses the subtree that `link` leads to, but for as much of its left edge as it takes to fill up the
    /// nodes before it. The nodes of that edge are added to `replaced`.
    pub async fn keep(&mut self, link: Entry, height: usize, replaced: &mut Vec<Address>) -> Result<()> {
        let way_is_clear = self.make_way(height).await?;
        let (Some(address), false) = (link.address, way_is_clear) else {
            return self.push(height + 1, link).await;
        };
        let node = self.nodes.get(address).await?;
        replaced.push(address);
        for at in 0..node.len() {
            match height {
                0 => self.push(0, node.entry(at)).await?,
                _ => Box::pin(self.keep(node.entry(at), height - 1, replaced)).await?,
            }
        }
        Ok(())
    }

    /// Writes out the rows up to `height`, so that a subtree of that height can follow as it is. Returns false
    /// if one is too light for a node: the subtree must then be opened, to fill it up.
    async fn make_way(&mut self, height: usize) -> Result<bool> {
        for row in 0..=height {
            match self.rows.get(row).map_or(0, |row| row.weight) {
                0 => {}
                weight if weight < self.nodes.least_weight() => return Ok(false),
                _ => self.flush(row).await?,
            }
        }
        Ok(true)
    }

    /// Writes what is left, and returns the root.
    pub async fn finish(mut self) -> Result<Option<Address>> {
        let mut height = 0;
        while height < self.rows.len() {
            if let ([only], true) =
                (&self.rows[height].entries[..], height > 0 && height + 1 == self.rows.len())
            {
                return Ok(only.address);
            }
            self.flush(height).await?;
            height += 1;
        }
        Ok(None)
    }

    fn add(&mut self, height: usize, entry: Entry) {
        if self.rows.len() <= height {
            self.rows.resize_with(height + 1, Row::default);
        }
        self.rows[height].weight += self.nodes.weight(height, &entry);
        self.rows[height].entries.push(entry);
    }

    /// Cuts full nodes off the rows from `lowest` up that have grown too long.
    async fn relieve(&mut self, lowest: usize) -> Result<()> {
        let mut height = lowest;
        while let Some(row) = self.rows.get(height) {
            if row.weight >= 2 * self.nodes.node_bytes {
                self.write_node(height, self.nodes.node_bytes).await?;
            } else {
                height += 1;
            }
        }
        Ok(())
    }

    /// Empties a row into nodes of about equal weight.
    async fn flush(&mut self, height: usize) -> Result<()> {
        while let weight @ 1.. = self.rows[height].weight {
            self.write_node(height, weight / weight.div_ceil(self.nodes.node_bytes)).await?;
        }
        self.relieve(height + 1).await
    }

    /// Makes a node of the row's first entries, and takes them all rather than leave too few.
    async fn write_node(&mut self, height: usize, target: usize) -> Result<()> {
        let row = &mut self.rows[height];
        let (mut count, mut taken) = (0, 0);
        while count < row.entries.len() && (taken < target || row.weight - taken < self.nodes.least_weight())
        {
            taken += self.nodes.weight(height, &row.entries[count]);
            count += 1;
        }
        row.weight -= taken;
        let entries: Vec<Entry> = row.entries.drain(..count).collect();

        let (node, block) =
            self.nodes.cpu.run_sized(taken, move || Node::build(height as u8, &entries)).await?;
        let address = self.writer.put(vec![block]).await?[0];
        self.add(height + 1, node.link(address));
        self.nodes.remember(address, Arc::new(node));

        self.written += 1;
        if self.written.is_multiple_of(NODES_BETWEEN_YIELDS) {
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}
