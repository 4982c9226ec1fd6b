//! What the chart's RBAC and admission policy let the agent's token do.

pub mod agent;
mod kustomize;
mod lifecycle;
mod nodes;
mod pods;
mod rbac;
pub mod release;
