//! What the Pods of a restore or a recovery do to a volume.

use quorate_etcd::Peer;

use super::etcd::{Data, Disk, Etcd, Launch};

impl Etcd {
    /// `etcd --force-new-cluster`. The member and the cluster keep their IDs.
    pub fn force_new_cluster(&mut self, launch: &Launch) -> Result<(), &'static str> {
        let Some(Disk::Data(mut data)) = self.disks.get(&launch.volume).copied() else {
            return Err("no usable WAL");
        };
        let mut group = self.groups[data.group].clone();
        if group.token != launch.token {
            let me = Peer { id: data.id, learner: false, started: true, ..self.new_peer(&launch.url, false) };
            (group.token, group.peers, group.leader, group.acknowledged) =
                (launch.token.clone(), vec![me], None, 0);
            (data.group, data.has_lost_log) = (self.groups.len(), false);
            self.groups.push(group);
            self.disks.insert(launch.volume.clone(), Disk::Data(data));
        }
        Ok(())
    }

    /// `etcdutl snapshot restore`. The member and the cluster get new IDs.
    pub fn restore(&mut self, launch: &Launch) {
        let group = self.found(&launch.token, &[&launch.url]);
        let id = self.groups[group].peers[0].id;
        let data = Data { group, id, index: 1, has_lost_log: false, file_bytes: 0, has_wrong_value: false };
        self.disks.insert(launch.volume.clone(), Disk::Data(data));
    }
}
