//! Taking and losing the lead.
//!
//! A follower hears the same reports as the leader, and orders nothing. It only notes what it would
//! have to act on, so that it can lead at once.

use std::collections::BTreeMap;

use minihdfs_proto::heartbeat::{Order, Replica};
use minihdfs_proto::security::{Principal, TokenKey};
use minihdfs_proto::{BlockId, ClusterId, Epoch};
use rand::RngExt;

use super::NameNode;
use super::block_map::Pairs;
use super::nodes::Link;
use crate::state::{Entry, Founding, NodeId, Op};

pub enum Stance {
    Following(Notes),
    /// The term is how many epochs the journal had when this leader began its own.
    Leading {
        term: u64,
    },
}

#[derive(Default)]
pub struct Notes {
    /// Replicas of blocks that are in no file any more, and whose deletion has not been reported.
    pub garbage: Pairs,
    /// Replicas that were reported before the entry that opens their block arrived.
    pub early: BTreeMap<(BlockId, NodeId), Replica>,
    proposed: Option<Epoch>,
}

impl NameNode {
    pub fn term(&self) -> Option<u64> {
        match self.stance {
            Stance::Leading { term } => Some(term),
            Stance::Following(_) => None,
        }
    }

    /// The entry that must be journaled before [`take_lead`](Self::take_lead).
    pub fn begin_term(&mut self) -> Entry {
        let (epoch, entry) = self.begin_epoch();
        if let Stance::Following(notes) = &mut self.stance {
            notes.proposed = Some(epoch);
        }
        entry
    }

    pub(super) fn begin_epoch(&mut self) -> (Epoch, Entry) {
        let mut epoch = Epoch(self.rng.random());
        while self.state.tables.epochs.is_known(epoch) {
            epoch = Epoch(self.rng.random());
        }
        let founding = Founding {
            cluster: ClusterId(self.rng.random()),
            token_key: TokenKey(self.rng.random()),
        };
        (epoch, self.entry(Op::BeginEpoch { epoch, founding }))
    }

    /// Returns the new term, unless that entry has not been applied or another leader's has followed.
    pub fn take_lead(&mut self) -> Option<u64> {
        let (epochs, Stance::Following(notes)) = (&self.state.tables.epochs, &mut self.stance)
        else {
            return None;
        };
        notes.proposed.filter(|&proposed| epochs.current() == Some(proposed))?;
        let (term, Notes { garbage, early, .. }) = (epochs.count(), std::mem::take(notes));
        self.stance = Stance::Leading { term };
        // It may have been this NameNode that was cut off, not the nodes.
        self.nodes.cap_silence(self.settings.silent_after.0, self.now);
        let ids: Vec<_> = self.nodes.members().map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.check_history(id));
        garbage.0.into_iter().for_each(|(block, node)| self.order_deletion(block, node));
        early.into_iter().for_each(|((_, node), replica)| self.note_replica(node, replica));
        self.judge_nodes();
        self.repair.rescan();
        Some(term)
    }

    /// Drops all orders and plans. The nodes report afresh, which shows what has come of them.
    pub fn step_down(&mut self) {
        self.stance = Stance::Following(Notes::default());
        (self.leases, self.repair, self.balancer) = Default::default();
        self.is_in_doubt = false;
        self.nodes.iter_mut().flat_map(|node| &mut node.link).for_each(Link::end);
    }

    /// Every replica is deleted through here.
    pub(super) fn order_deletion(&mut self, block: BlockId, node: NodeId) {
        match &mut self.stance {
            Stance::Following(notes) => drop(notes.garbage.0.insert((block, node))),
            Stance::Leading { .. } if self.is_in_doubt => {}
            Stance::Leading { .. } => self.nodes.order(node, Order::Delete(block)),
        }
    }

    /// The entry that ends the credentials of a NameNode, or an invitation.
    pub(crate) fn expulsion(&self, principal: Principal) -> Entry {
        self.entry(Op::Expel(principal))
    }
}
