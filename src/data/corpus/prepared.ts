export { findPrepared } from '../sources/prepared.js';
