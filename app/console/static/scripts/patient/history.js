// Replaying a stay: what a route answers at past moments, knowing only what was known by then.

import { getPatient } from "../api.js";

// Each moment costs the service a rebuild of the patient's state.
export const MOST_MOMENTS = 24;

export function spanOfStay({ stay, at }) {
  return { from: Date.parse(stay.started_at), to: Date.parse(stay.ended_at ?? at) };
}

// One at a time, so that a plot never fills the service's queue.
export async function answersAt(record, route, times) {
  const answers = [];
  for (const time of times) {
    answers.push(await getPatient(record.id, route, { at: new Date(time).toISOString() }));
  }
  return answers;
}
