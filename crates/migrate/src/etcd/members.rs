//! Matching each Pod with its member, its volume and its address.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use quorate_core::{ClusterId, EtcdVersion, Layout, MemberId, names};

use super::{
    ask::{Answer, Silence},
    files::Inside,
    flags::Flags,
    observe::Observed,
};
use crate::{Plan, Refusal};

const REPAIR: &str = "Repair the cluster under its present owner first";
pub(super) const RESTORE: &str =
    "It cannot be adopted in place; take a snapshot, and found an EtcdCluster on it with bootstrap.restore";

pub struct Member<'a> {
    pub inside: Inside<'a>,
    pub flags: Flags,
    pub claim: &'a PersistentVolumeClaim,
    pub answer: &'a Answer,
    pub id: MemberId,
    pub cluster: ClusterId,
    pub version: EtcdVersion,
    /// Without what depends on the certificates.
    pub layout: Layout,
}

/// Every member, or `None` with the reasons in the plan.
pub fn gather<'a>(seen: &'a Observed, plan: &mut Plan) -> Option<Vec<Member<'a>>> {
    let (pods, mut members) = (&seen.objects().pods, Vec::new());
    for pod in pods {
        let Some((inside, flags)) = seen.inside(pod) else {
            plan.refuse(
                "Unsupported",
                format!("Pod {} has no container that runs etcd", pod.name_any()),
                RESTORE,
            );
            continue;
        };
        let (hook, volume) = (hook(&inside), volume(seen, &inside, &flags));
        let found = match volume {
            Ok(volume) => member(seen, inside, flags, volume),
            Err(refusal) => Err(Some(refusal)),
        };
        // The same fault in every Pod is said once.
        for refusal in hook.into_iter().chain(found.map(|member| members.push(member)).err().flatten()) {
            if !plan
                .refusals
                .iter()
                .any(|said| (&said.reason, &said.remedy) == (&refusal.reason, &refusal.remedy))
            {
                plan.refusals.push(refusal);
            }
        }
    }
    if members.len() != pods.len() {
        return None;
    }
    check_together(&members, plan)?;
    Some(members)
}

fn hook(inside: &Inside) -> Option<Refusal> {
    let hooks =
        inside.pod.spec.iter().flat_map(|spec| &spec.containers).filter_map(|it| it.lifecycle.as_ref());
    let commands = hooks.filter_map(|hooks| hooks.pre_stop.as_ref()?.exec.as_ref()?.command.as_ref());
    let words: Vec<_> = commands.flatten().flat_map(|word| word.split_whitespace()).collect();
    // The hook may be a script in a ConfigMap.
    let scripts: Vec<_> = words.iter().filter_map(|word| inside.vault.text(&inside.file(word)?)).collect();
    let text = words
        .into_iter()
        .chain(scripts.iter().flat_map(|it| it.split_whitespace()))
        .collect::<Vec<_>>()
        .join(" ");
    let change = if text.contains("/bitnami/") && text.contains("prestop.sh") {
        "Run `helm upgrade --reuse-values --set removeMemberOnContainerTermination=false --set updateStrategy.type=OnDelete` \
         with the chart version that you have"
    } else if text.contains("member remove") {
        "Set the StatefulSet's updateStrategy to OnDelete, and take the hook out of its template"
    } else {
        return None;
    };
    Some(Refusal::new(
        "PreStopRemovesMember",
        format!(
            "Pod {} has a preStop hook that removes its member from etcd whenever it stops",
            inside.pod.name_any()
        ),
        format!(
            "{change}. Each running Pod will run the hook one last time, so take a snapshot, then delete the Pods one \
             at a time, and after each wait until `etcdctl member list` shows every member started"
        ),
    ))
}

fn volume<'a>(
    seen: &'a Observed,
    inside: &Inside,
    flags: &Flags,
) -> Result<(&'a PersistentVolumeClaim, String), Refusal> {
    let pod = inside.pod.name_any();
    let unsupported = |problem: String| Err(Refusal::new("Unsupported", problem, RESTORE));
    if let Some(path) = &flags.unreadable {
        let problem =
            format!("Pod {pod} takes its settings from {path}, which is not YAML from a ConfigMap or Secret");
        return Err(Refusal::new(
            "SettingsUnknown",
            problem,
            "Give etcd its settings as flags, variables or a mounted file",
        ));
    }
    if flags.get("wal-dir").is_some() {
        return unsupported(format!("Pod {pod} keeps its log apart from its data, with --wal-dir"));
    }
    if flags.is_on("force-new-cluster") {
        let problem = format!("Pod {pod} has --force-new-cluster, and would split off at its next start");
        return Err(Refusal::new("Unsupported", problem, "Take the flag out, and let the Pods restart"));
    }
    let default = format!("{}.etcd", flags.get("name").unwrap_or("default"));
    let directory = flags.get("data-dir").unwrap_or(&default);
    let claimed = inside.locate(directory).and_then(|(volume, path)| {
        let name = &volume.persistent_volume_claim.as_ref()?.claim_name;
        Some((seen.objects().claims.iter().find(|claim| claim.name_any() == *name)?, path))
    });
    match claimed {
        Some((claim, _)) if claim.metadata.deletion_timestamp.is_some() => {
            let problem =
                format!("The claim {} has been deleted, and goes when Pod {pod} does", claim.name_any());
            Err(Refusal::new(
                "ClaimsWouldBeDeleted",
                problem,
                "Replace that member under its present owner first",
            ))
        }
        Some((_, path)) if path.contains('$') || path.split('/').any(|part| part == "..") => {
            unsupported(format!("Cannot work out the data directory of Pod {pod} from {directory}"))
        }
        Some(claimed) => Ok(claimed),
        None => {
            let problem =
                format!("The data of Pod {pod}, in {directory}, is not on a persistent volume claim");
            Err(Refusal::new("NoPersistentVolume", problem, RESTORE))
        }
    }
}

/// `Err(None)` if the member was never asked, for a reason that is given elsewhere.
fn member<'a>(
    seen: &'a Observed,
    inside: Inside<'a>,
    flags: Flags,
    (claim, data_path): (&'a PersistentVolumeClaim, String),
) -> Result<Member<'a>, Option<Refusal>> {
    let (pod, name) = (inside.pod, inside.pod.name_any());
    let refuse = |reason, problem: String, remedy: &str| Some(Refusal::new(reason, problem, remedy));
    let port = format!(":{}", names::CLIENT_PORT);
    if flags.get("listen-client-urls").is_some_and(|urls| !urls.contains(&port) && !urls.contains('$')) {
        return Err(refuse(
            "Unsupported",
            format!("Pod {name} does not serve clients on port 2379"),
            RESTORE,
        ));
    }
    let answer = match seen.answers.get(&name).ok_or(None)? {
        Ok(answer) => answer,
        Err(Silence::LockedOut(why)) => {
            let remedy =
                "Pass --credentials-secret with root's password, or --client-secret with root's certificate";
            return Err(refuse(
                "CredentialsNeeded",
                format!("Authentication is on at Pod {name}, and {why}"),
                remedy,
            ));
        }
        // A learner serves no read, so the others' member lists are what show it.
        Err(_) if seen.answers.values().flatten().any(has_learner) => return Err(Some(learner())),
        Err(Silence::Other(why)) => {
            return Err(refuse("Unhealthy", format!("Pod {name} serves no read: {why}"), REPAIR));
        }
    };
    let status = &answer.status;
    if let Some(alarm) = status.alarms.first() {
        return Err(refuse(
            "Unhealthy",
            format!("Pod {name} reports the alarm {alarm:?}"),
            "Clear its cause, and disarm it",
        ));
    }
    let version = status.version.filter(|version| (4..=7).contains(&version.minor));
    let version = version.ok_or_else(|| {
        refuse("Unsupported", format!("Pod {name} runs no etcd from 3.4 to 3.7"), "Upgrade it first")
    })?;

    let subdomain = pod.spec.as_ref().and_then(|spec| spec.subdomain.clone()).unwrap_or_default();
    let mut layout = Layout::native(&seen.namespace, &seen.name, &name);
    let urls = answer.roster.iter().find(|peer| peer.id == status.member).map_or(&[][..], |peer| &peer.urls);
    layout.peer_url = urls.first().cloned().unwrap_or_default();
    let own = format!("{name}.{subdomain}.{}.svc.", seen.namespace);
    let host = format!("{}.", layout.peer_host());
    let is_own = host.starts_with(&own) || (own.starts_with(&host) && host.matches('.').count() > 1);
    if urls.len() != 1 || !is_own || !layout.peer_url.ends_with(&format!(":{}", names::PEER_PORT)) {
        let problem = format!(
            "The member in Pod {name} has the peer URL {}, which a new Pod would not have",
            urls.join(",")
        );
        let remedy = "With `etcdctl member update`, give each member one peer URL: its Pod's name under a headless Service, on port 2380";
        return Err(refuse("MembersMismatch", problem, remedy));
    }
    (layout.peer_service, layout.peer_tls_secret, layout.subdomain) = (None, None, subdomain);
    (layout.claim_name, layout.data_path) = (claim.name_any(), data_path);
    layout.run_as_user = user(&inside).unwrap_or(0);
    Ok(Member { id: status.member, cluster: status.cluster, inside, flags, claim, answer, version, layout })
}

/// Whom the files belong to. `None` if only the image knows, and official images run as root.
pub fn user(inside: &Inside) -> Option<i64> {
    let (pod, container): (&Pod, _) = (inside.pod, inside.container);
    let statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let measured = statuses
        .filter(|it| it.name == container.name)
        .find_map(|it| Some(it.user.as_ref()?.linux.as_ref()?.uid));
    (container.security_context.as_ref().and_then(|context| context.run_as_user))
        .or_else(|| pod.spec.as_ref()?.security_context.as_ref()?.run_as_user)
        .or(measured)
        .or_else(|| container.image.as_ref()?.contains("bitnami").then_some(1001))
}

fn has_learner(answer: &Answer) -> bool {
    answer.roster.iter().any(|peer| peer.learner)
}

fn learner() -> Refusal {
    Refusal::new("Learner", "etcd has a learner", "Promote it or remove it: see `etcdctl member list`")
}

fn check_together(members: &[Member], plan: &mut Plan) -> Option<()> {
    let first = members.first()?;
    let ids: BTreeSet<_> = members.iter().map(|member| member.id).collect();
    let listed = members.iter().flat_map(|member| &member.answer.roster);
    let strangers: BTreeSet<_> =
        listed.filter(|peer| !ids.contains(&peer.id)).map(|peer| peer.id.to_string()).collect();
    let claims: BTreeSet<_> = members.iter().map(|member| &member.layout.claim_name).collect();
    let scheme = |member: &Member| member.layout.peer_url.starts_with("https");
    if members.iter().any(|member| has_learner(member.answer)) {
        plan.refusals.push(learner());
    } else if members.iter().any(|it| it.cluster != first.cluster || it.answer.roster.len() < members.len()) {
        plan.refuse("MembersMismatch", "The Pods are not all members of one etcd cluster", REPAIR);
    } else if !strangers.is_empty() {
        let problem = format!(
            "etcd lists members that are in none of the Pods: {}",
            Vec::from_iter(strangers).join(", ")
        );
        plan.refuse("MembersMismatch", problem, "Remove them with `etcdctl member remove`");
    }
    if members.iter().any(|member| member.version != first.version || scheme(member) != scheme(first)) {
        plan.refuse(
            "MidRollout",
            "The members differ in their etcd release or their peer protocol",
            "Finish the change first",
        );
    }
    if claims.len() < members.len() {
        plan.refuse("NoPersistentVolume", "The members share a claim, and each needs its own", RESTORE);
    }
    if members.len() > 9 {
        plan.refuse("Unsupported", "The cluster has more than 9 members", "Scale it down first");
    }
    Some(())
}
